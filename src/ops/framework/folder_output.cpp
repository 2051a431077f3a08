#include "ops/framework/folder_output.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/model_config.hpp"
#include "formats/folders/settings.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// By its name's place, or by where that leads.
void refuse_if_inside(std::string const& output, std::string const& folder, std::string const& input) {
  if (holds(folder, canonical_path(input)) ||
      holds(folder, join_path(canonical_path(parent_of(input)), file_name_of(input))))
    fail(errc::refused, "{}: this output folder holds the input {}; write to another folder", output, input);
}

sharding sharding_for(job const& task, model const& first, object const& metadata) {
  constexpr std::uint64_t usual_bytes = 5'000'000'000;
  // A loader of packed weights looks for their parts in one file.
  auto const owners = std::make_shared<std::map<std::string, std::string>>();
  for (tensor const& weight : first.decoded.index->tensors) {
    if (!weight.is_packed()) continue;
    for (std::string const& part : weight.packed_as->parts) owners->emplace(part, weight.name);
  }
  std::uint64_t metadata_bytes = 0;
  for (member const& entry : metadata)
    metadata_bytes += to_json(entry.key).size() + to_json(plain_text(entry.content)).size() + 2;
  return {task.option("shard_size").if_count().value_or(usual_bytes), metadata_bytes,
          [owners](std::string const& name) { return owners->contains(name) ? owners->at(name) : name; }};
}

/// Mistral's own loader and mlx-lm look for other names than transformers and PEFT do.
std::string special_stem_of(model const& first) {
  for (auto const& file : first.stored->files) {
    std::string const name = file_name_of(file->path());
    if (glob_matches("consolidated*.safetensors", name)) return "consolidated";
    if (is_mlx_adapter_name(name)) return "adapters";
  }
  return {};
}

/// A whole model may lie beside the files of an adapter, and must not be written under their names.
bool holds_adapter(model const& first, std::span<tensor_header const> tensors) {
  return is_saved_as_adapter(*first.stored) || std::ranges::any_of(tensors, [](tensor_header const& entry) {
           return any_glob_matches({"base_model.model.*", "*lora*", "*.hada_*", "*.lokr_*"}, entry.name);
         });
}

}  // namespace

bool companions::has_config() const {
  return std::ranges::any_of(files, [](side_file const& file) {
    return any_glob_matches({"config.json", "adapter_config.json", "*model_index.json", "params.json"}, file.name);
  });
}

void report_lost_file(op_context& context, std::string const& name, std::string const& problem) {
  if (!is_needed_by_loader(name)) return context.warn(problem);
  context.refuse(guard::missing_files, problem, "a loader needs that file; give {} to go on all the same");
}

companions companions_of(op_context& context, model const& input) {
  side_listing const listed = context.list_beside(input);
  std::set<std::string> own;
  for (std::string const& path : context.task().written_paths()) own.insert(canonical_path(path));
  companions found;
  for (folder_entry const& entry : listed.wanted) {
    if (own.contains(canonical_path(entry.path))) continue;
    std::string problem = entry.problem;
    std::shared_ptr<input_file const> file;
    try {
      if (problem.empty()) file = with_context(entry.path, [&] { return context.inputs().open(entry.path); });
    } catch (error const& cause) {
      problem = cause.what();
    }
    if (file) {
      context.adopt(file);
      found.files.push_back({entry.name, whole_file(file), file->size(), entry.readers});
    } else {
      report_lost_file(context, entry.name, problem + ", so it cannot be copied");
      found.not_copied.push_back(entry.name);
    }
  }
  if (listed.has_usual_names_only) {
    context.warn(formatted(
        "{}: its folder cannot be listed, so only the usual config and tokenizer files were looked for", input.path));
  }
  for (auto const& file : input.stored->files) own.insert(canonical_path(file->path()));
  for (folder_entry const& entry : listed.others) {
    std::string const place = canonical_path(entry.path);
    auto const inside = own.lower_bound(join_path(place, ""));
    if (!own.contains(place) && (inside == own.end() || !holds(place, *inside))) found.not_copied.push_back(entry.name);
  }
  return found;
}

output_target checked_target(op_context& context) {
  job const& task = context.task();
  output_target target{task.resolve(task.output()), task.flag("dry_run")};
  if (!task.writes_folder()) {
    if (!task.option("shard_size").is_null())
      context.warn(
          formatted("{}: --shard-size is for a folder, whose name ends in /; this is one file", task.output()));
    return target;
  }
  std::string const folder = canonical_path(target.path);
  for (std::string const& input : task.inputs) refuse_if_inside(target.path, folder, task.resolve(input));
  for (auto const& file : context.files()) refuse_if_inside(target.path, folder, file->path());
  require_place_for_folder(target.path);
  if (auto const loss = loss_in_replacing(target.path)) {
    if (!target.dry_run) fail(errc::refused, "{}", *loss);
    context.warn(*loss + ", or a real run would be refused");
  }
  return target;
}

void plan_folder(op_context& context, model const& first, companions const& beside, bool is_decoded,
                 rewrite_plan& plan) {
  std::vector<tensor_header> headers;
  headers.reserve(plan.tensors.size());
  for (output_tensor const& output : plan.tensors) headers.push_back(output.header);
  std::vector<side_file> files = beside.files;
  if (!holds_adapter(first, headers) &&
      std::erase_if(files, [](side_file const& one) { return one.name == "adapter_config.json"; }) != 0)
    context.warn(formatted("{}: it is a whole model, so adapter_config.json was not copied", context.task().output()));
  std::vector<folder_part> const parts =
      with_context(plan.target.path, [&] { return parts_of_folder(headers, files); });
  for (folder_part const& part : parts) {
    std::vector<tensor_header const*> own;
    own.reserve(part.tensors.size());
    for (std::size_t const i : part.tensors) own.push_back(&headers[i]);
    if (!beside.are_verbatim) correct_config(files, part.folder, own, is_decoded);
  }
  if (!beside.has_config() && beside.lone_file.empty())
    context.warn(formatted("{}: no config.json came with {}, so add one before loading the folder",
                           context.task().output(), first.path));
  // transformers refuses a file that does not say whose layout its tensors have.
  if (!contains(std::array{"pt", "tf", "flax", "mlx"}, plan.metadata["format"].text()))
    plan.metadata.set("format", "pt");
  plan.folder = !beside.lone_file.empty()
                    ? folder_layout{{{beside.lone_file, parts[0].tensors}}}
                    : lay_out_folder(headers, parts, std::move(files),
                                     sharding_for(context.task(), first, plan.metadata), special_stem_of(first));
}

void describe_folder(report& result, std::span<written_file const> files, std::vector<std::string> const& not_copied) {
  array described;
  std::vector<array> rows;
  for (written_file const& file : files) {
    described.emplace_back(object{{"name", file.name}, {"bytes", file.bytes}});
    rows.push_back({file.name, human_bytes(file.bytes)});
  }
  result.data.add("files", std::move(described));
  result.data.add("not_copied", not_copied);
  result.tables.push_back(table_of_rows("Files", {{"name"}, {"size"}}, rows));
  if (!not_copied.empty()) result.notes.push_back(formatted("Not copied: {}.", join_some(not_copied, 8)));
}

}  // namespace gpudiff
