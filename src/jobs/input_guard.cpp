#include "jobs/input_guard.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/containers.hpp"
#include "io/local_store.hpp"
#include "io/observed_store.hpp"
#include "io/paths.hpp"
#include "models/model.hpp"

namespace gpudiff {
namespace {

/// The files that opening a checkpoint reaches, as a resumed job knows them.
std::vector<std::string> files_opened_for(std::string const& input, std::string const& root) {
  auto const files = std::make_shared<observed_store const>(local_store(), false);
  for (part_choice const parts : {part_choice::loaded, part_choice::stored}) {
    try {
      if (!open_model(input, {.files = files, .root = root, .parts = parts}).index->differs_as_stored) break;
    } catch (error const&) {
      // What was reached of a damaged input is kept safe too.
    }
  }
  std::vector<std::string> paths;
  for (observation const& seen : files->observations()) {
    if (seen.asked == question::content) paths.push_back(seen.path);
  }
  return paths;
}

/// Whether a file with a report's name could be a model's index, settings or vocabulary.
bool could_describe_model(std::string const& path, file_status const& status) {
  if (extension_of(path) != ".json")
    return any_glob_matches({"vocab.txt", "merges.txt", "latest_checkpointed_iteration.txt"}, file_name_of(path));
  try {
    std::string const start = whole_file(local_store()->open(path)).read(0, std::min<std::uint64_t>(status.size, 32));
    return !glob_matches("{*\"schema\":*", start);  // gpudiff's own reports start so.
  } catch (error const&) {
    return true;
  }
}

}  // namespace

std::vector<std::string> files_written(job const& task) {
  std::vector<std::string> paths = task.written_paths();
  if (task.flag("dry_run") && task.op->writes) paths.erase(paths.begin());
  return paths;
}

std::vector<std::string> checkpoints_read(job const& task) {
  std::vector<std::string> paths;
  try {
    paths = task.checkpoints();
  } catch (std::runtime_error const&) {
    paths = task.inputs;
  }
  for (std::string& path : task.further_inputs()) paths.push_back(std::move(path));
  return paths;
}

std::vector<std::string> files_at(std::string const& written) {
  if (!names_folder(written)) return {written};
  std::vector<std::string> paths = files_below(canonical_path(written));
  for (std::string& path : paths) path.insert(0, written);
  return paths;
}

void input_guard::add_written(std::string const& path, std::size_t writer) {
  if (!names_folder(path)) return add_file(path, !format_named(path), writer);
  for (std::string const& file : files_at(path)) add_file(file, false, writer);
}

void input_guard::add_file(std::string const& path, bool is_report, std::size_t writer) {
  std::optional<file_status> const status = status_of(canonical_path(path));
  if (!status || !status->is_regular || status->size == 0) return;
  if (is_report && !could_describe_model(canonical_path(path), *status)) return;
  targets_.push_back(
      {path, join_path(canonical_path(parent_of(path)), file_name_of(path)), *status, is_report, writer});
}

input_guard::target const* input_guard::part_of(job const& reader, std::string const& input,
                                                std::vector<target const*> candidates) {
  std::optional<file_status> const status = is_remote(input) ? std::nullopt : status_of(input);
  if (!status) return nullptr;
  std::string const home = join_path(canonical_path(status->is_folder ? input : parent_of(input)), "");
  auto const is_at_home = [&](target const* one) { return one->place.starts_with(home); };
  for (target const* one : candidates) {
    if (one->status.is_same_file(*status)) return one;
    // An audit reads every checkpoint in its folder. Other ops may write beside the weights that they read.
    if (status->is_folder && is_at_home(one) && (one->is_report || reader.op->keeps_history)) return one;
  }
  // A safetensors file leads to no other weights, so a folder of many need not be opened for each output.
  bool const stands_alone = !status->is_folder && format_named(input) == file_format::safetensors;
  std::erase_if(candidates, [&](target const* one) { return !is_at_home(one) || (stands_alone && !one->is_report); });
  if (candidates.empty()) return nullptr;
  for (std::string const& file : files_opened_for(input, reader.option("root").text())) {
    file_status const part = status_of(file).value_or(file_status{});
    auto const found =
        std::ranges::find_if(candidates, [&](target const* one) { return one->status.is_same_file(part); });
    if (found != candidates.end()) return *found;
  }
  return nullptr;
}

void input_guard::check(job const& reader, std::function<bool(std::size_t)> const& waits_for) const {
  std::vector<target const*> candidates;
  for (target const& one : targets_) {
    if (one.is_report || !waits_for || !waits_for(one.writer)) candidates.push_back(&one);
  }
  if (candidates.empty()) return;
  std::vector<std::string> inputs = checkpoints_read(reader);
  if (!reader.option("tables").is_null()) inputs.push_back(reader.option("tables").text());
  for (std::string const& input : inputs) {
    if (target const* const found = part_of(reader, reader.resolve(input), candidates)) {
      fail(errc::refused, "{}: this output is the input {}, or a part of it; write elsewhere", found->path,
           reader.resolve(input));
    }
  }
}

}  // namespace gpudiff
