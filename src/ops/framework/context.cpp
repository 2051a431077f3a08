#include "ops/framework/context.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "core/prefault.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/containers.hpp"
#include "formats/delta_keys.hpp"
#include "io/paths.hpp"

namespace gpudiff {

namespace {

/// Such as `google/flan-t5-small`.
bool is_like_hub_id(std::string const& path) {
  return std::ranges::count(path, '/') == 1 && glob_matches("[[:alnum:]]*/[[:alnum:]]*", path) &&
         !contains(path, ':') && container_named(path) == nullptr && extension_of(path) != ".json";
}

}  // namespace

op_context::op_context(job const& task, engine& runner, open_options options, model_cache& models)
    : task_{task},
      runner_{runner},
      options_{std::move(options)},
      models_{models},
      unmatched_includes_{task.option("include").texts()} {
  for (std::string const& path : task.written_paths()) {
    if (auto const status = status_of(canonical_path(path))) existing_outputs_.emplace_back(path, *status);
  }
}

std::vector<model> op_context::open_inputs(selection filtered, view wanted) {
  std::vector<std::string> const paths = task_.checkpoints();
  std::vector<model> models(paths.size());
  parallel_for(models.size(), runner_.threads(), [&](std::size_t i) {
    runner_.watcher().throw_if_stopped();
    models[i] = open(paths[i], options_, i == 0);
  });
  for (model& input : models) adopt(input, wanted);
  auto const has_parts = [](model const& input) {
    return input.index->format == file_format::torch || input.index->format == file_format::dcp;
  };
  if (!options_.root.empty() && options_.root != "." && std::ranges::none_of(models, has_parts)) {
    warn(formatted("--root '{}' was ignored: only torch files and DCP folders have parts; --include selects by name",
                   options_.root));
  }
  std::size_t const unfiltered = filtered == selection::last_input ? models.size() - 1
                                 : filtered == selection::none     ? models.size()
                                                                   : 0;
  for (model& input : std::span{models}.subspan(unfiltered)) input.tensors = select(*input.index);
  require_includes_matched();
  exact_delta_use const use = task_.op->exact_deltas;
  for (model& input : models) {
    if (!delta_keys::is_exact_delta(*input.index) || (use == exact_delta_use::last_input && &input == &models.back()))
      continue;
    std::string const message = delta_keys::exact_delta_message(input.path);
    if (use != exact_delta_use::described) fail(errc::refused, "{}", message);
    warn(message);
    input.tensors.clear();
  }
  return models;
}

model op_context::open(std::string const& path, open_options const& options, bool is_base) const {
  if (is_like_hub_id(path) && !status_of(task_.resolve(parent_of(path))))
    fail(errc::io, "{0}: there is no such file or folder; a model on the Hugging Face hub is hf://{0}", path);
  model input = models_.open(task_.resolve(path), options, is_base);
  input.path = path;
  for (notice& found : input.decoded.notices) {
    if (found.kind == notice_kind::not_decoded) found.path = path;
  }
  return input;
}

model op_context::open_briefly(std::string const& path, std::shared_ptr<store const> files) const {
  model input = open(path, {.files = std::move(files), .root = options_.root, .parts = options_.parts}, false);
  for (auto const& file : input.stored->files) refuse_as_output(*file);
  return input;
}

model op_context::open_option(std::string const& option) {
  model input = open(task_.option(option).text(), {.files = options_.files, .parts = options_.parts}, false);
  adopt(input, view::decoded);
  return input;
}

void op_context::show(model& input, view wanted) {
  for (notice const& found : input.show(wanted)) warn(found.message());
}

side_listing op_context::list_beside(model const& input) const {
  return list_side_files(inputs(), task_.resolve(input.path), options_.parts);
}

std::vector<side_file> op_context::open_side_files(model const& input, bool (*wanted)(std::string const&)) {
  std::vector<side_file> files;
  for (folder_entry const& entry : list_beside(input).wanted) {
    if (!wanted(entry.name)) continue;
    auto const file = with_context(entry.path, [&] { return inputs().open(entry.path); });
    adopt(file);
    files.push_back({entry.name, whole_file(file), file->size(), entry.readers});
  }
  return files;
}

std::string op_context::read_side_file(std::string const& path) {
  constexpr std::size_t largest = 100'000'000;
  auto const file = options_.files->open(path);
  adopt(file);
  if (file->size() > largest) fail(errc::unsupported, "larger than the limit of {}", human_bytes(largest));
  return whole_file(file).read(0, file->size());
}

void op_context::refuse_as_output(input_file const& file) const {
  for (auto const& [path, status] : existing_outputs_) {
    if (status.is_same_file(file.status()))
      fail(errc::refused, "{}: this output is the input {}; write to another file", path, file.path());
  }
}

void op_context::adopt(std::shared_ptr<input_file const> const& file) {
  refuse_as_output(*file);
  files_.push_back(file);
}

void op_context::adopt(model& input, view wanted) {
  checkpoint const& index = *input.stored;
  for (auto const& file : index.files) adopt(file);
  for (settings_file const& settings : index.settings) {
    if (settings.file) adopt(settings.file);
  }
  for (unread_part const& part : index.unread) {
    if (!contains(unread_, part.name)) unread_.push_back(part.name);
  }
  show(input, wanted);
}

std::vector<tensor const*> op_context::select(checkpoint const& index) {
  std::vector<std::string> const included = task_.option("include").texts();
  std::vector<std::string> const excluded = task_.option("exclude").texts();
  std::vector<tensor const*> selected;
  reserve_filled(selected, index.tensors.size());
  for (tensor const& entry : index.tensors) {
    if (!example_name_) example_name_ = entry.name;
    // A packed weight also goes by the name of its codes.
    auto const matches = [&](std::string const& pattern) {
      return glob_matches(pattern, entry.name) ||
             (entry.is_packed() && glob_matches(pattern, entry.packed_as->parts[0]));
    };
    if (!included.empty() && std::ranges::none_of(included, matches)) continue;
    std::erase_if(unmatched_includes_, matches);
    if (std::ranges::none_of(excluded, matches)) selected.push_back(&entry);
  }
  has_selected_ = true;
  return selected;
}

void op_context::require_includes_matched() const {
  if (unmatched_includes_.empty() || !has_selected_) return;
  fail(errc::usage, "{}: --include '{}' matches no tensor; a pattern must match a whole name{}", task_.inputs.back(),
       unmatched_includes_[0], example_name_ ? formatted(", such as '{}'", *example_name_) : "");
}

void op_context::warn(std::string message) {
  if (warned_.insert(message).second) warnings_.push_back(std::move(message));
}

void op_context::require_inputs_unchanged() const {
  for (auto const& file : files_) with_context(file->path(), [&] { file->require_unchanged(); });
}

object describe_model(model const& input) {
  array unread = vector_from<value>(input.index->unread, &unread_part::name);
  return {{"path", input.path}, {"format", name_of(input.index->format)}, {"unread", std::move(unread)}};
}

array describe_models(std::vector<model> const& inputs) { return vector_from<value>(inputs, describe_model); }

object describe_tensor(tensor_header const& entry) {
  object described;
  described.add("name", entry.name);
  described.add("dtype", entry.type_name());
  described.add("shape", entry.dims);
  return described;
}

}  // namespace gpudiff
