#include "formats/folders/side_files.hpp"

#include <algorithm>
#include <set>

#include "core/decode_text.hpp"
#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/modules.hpp"
#include "formats/folders/pipeline.hpp"
#include "formats/folders/settings.hpp"
#include "formats/limits.hpp"
#include "formats/training_state.hpp"
#include "io/folder_record.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// A larger one is a data set or the like, unless a loader needs it.
constexpr std::uint64_t largest_side_file = 100'000'000;

bool has_config(store const& files, std::string const& folder) {
  std::string const config = join_path(folder, "config.json");
  return files.status(config) || files.obstacle(config) || files.status(join_path(folder, "adapter_config.json"));
}

std::vector<std::string> usual_names_in(store const& files, std::string const& folder) {
  std::vector<std::string> names{"adapter_config.json",
                                 "added_tokens.json",
                                 "chat_template.jinja",
                                 "config.json",
                                 "generation_config.json",
                                 "hf_quant_config.json",
                                 "merges.txt",
                                 "preprocessor_config.json",
                                 "processor_config.json",
                                 "quant_config.json",
                                 "quantize_config.json",
                                 "sentencepiece.bpe.model",
                                 "special_tokens_map.json",
                                 "spiece.model",
                                 "tokenizer.json",
                                 "tokenizer.model",
                                 "tokenizer_config.json",
                                 "vocab.json",
                                 "vocab.txt"};
  std::erase_if(names, [&](std::string const& name) {
    std::string const path = join_path(folder, name);
    bool const is_refused_config =
        name == "config.json" && files.obstacle(path) && !files.status(join_path(folder, "adapter_config.json"));
    return !files.status(path) && !is_refused_config;
  });
  return names;
}

bool belongs_to_old_weights(store const& files, std::string const& path) {
  std::string const name = file_name_of(path);
  // A diffusers scheduler's config is no training state.
  if (is_training_state_file(name) && !name.ends_with("_config.json")) return true;
  return any_glob_matches({"trainer_state.json", "latest", "latest_checkpointed_iteration.txt", "zero_to_fp32.py",
                           "events.out.tfevents.*", "*.distcp", "*.ot", "*.tflite", "*.onnx_data", "*.sha256"},
                          name) ||
         content_of(files, path) != file_content::other;
}

class side_survey {
 public:
  side_survey(store const& files, part_choice parts) : files_{files}, parts_{parts} {}

  /// Of its own folders, goes into those that a loader would. With `keeps_weights`, it is no part of what was read.
  void add_folder(folder_entry const& folder, std::set<std::string> parts, bool keeps_weights) {
    std::vector<std::string> const names = names_in(folder.path);
    std::string unreadable_modules;
    if (folder.name.empty() && contains(names, modules_index)) find_modules(folder.path, unreadable_modules);
    if (std::ranges::count(folder.name, '/') < 1) parts.insert("additional_chat_templates");
    for (std::string const& name : names) {
      if (name == folder_record_name || glob_matches(".*.gpudiff-*", name)) continue;
      folder_entry entry{join_path(folder.name, name), join_path(folder.path, name)};
      std::optional<file_status> const status = files_.status(entry.path);
      if (status) entry.readers = folder.readers.limited_by(status->readers);
      bool const is_folder = status && status->is_folder;
      if (is_folder && (parts.contains(name) || modules_.contains(entry.name))) {
        add_folder(entry, {}, modules_.contains(entry.name) && parts_ == part_choice::stored);
      } else if (is_folder || name.starts_with('.') || (!keeps_weights && belongs_to_old_weights(files_, entry.path))) {
        found.others.push_back(std::move(entry));
      } else {
        if (name == modules_index) entry.problem = unreadable_modules;
        if (status && status->size > largest_side_file && !keeps_weights && !is_needed_by_loader(name))
          entry.problem = formatted("{}: it is larger than {}", entry.path, human_bytes(largest_side_file));
        if (!status)
          entry.problem = formatted("{}: {}", entry.path, files_.obstacle(entry.path).value_or("it has gone"));
        found.wanted.push_back(std::move(entry));
      }
    }
  }

  void copy_modules() { parts_ = part_choice::stored; }

  side_listing found;

 private:
  /// A web server lists no folders, and a bucket may refuse to. A server that is down fails the next request too.
  std::vector<std::string> names_in(std::string const& folder) {
    try {
      if (!is_web_address(folder)) return files_.list(folder);
    } catch (remote_error const&) {
      if (!files_.status(join_path(folder, "config.json")) && !files_.obstacle(join_path(folder, "config.json"))) throw;
    }
    found.has_usual_names_only = true;
    return usual_names_in(files_, folder);
  }

  void find_modules(std::string const& folder, std::string& problem) {
    try {
      for (module_folder const& one : read_modules(files_, folder)) {
        for (std::string path = one.path; !path.empty(); path = parent_of(path)) modules_.insert(path);
      }
    } catch (error const& cause) {
      problem = cause.what();
    }
  }

  store const& files_;
  part_choice parts_;
  /// The folders of a sentence-transformers model's modules, and those that lead to them.
  std::set<std::string> modules_;
};

std::set<std::string> parts_of_pipeline(store const& files, std::string const& path, checkpoint_plan const& plan) {
  std::set<std::string> names;
  for (checkpoint_part const& part : plan.parts) names.insert(file_name_of(part.folder));
  for (pipeline_part const& part : read_pipeline_index(files, join_path(path, pipeline_index_in(files.list(path)))))
    names.insert(part.name);
  return names;
}

}  // namespace

std::string side_file::small_content() const {
  if (bytes > limits::header_bytes)
    fail(errc::unsupported, "it is past the limit of {}", human_bytes(limits::header_bytes));
  return content();
}

std::string side_file::text() const { return decode_text_file(small_content()); }

side_file side_file_of(std::string name, std::string content, file_readers const& readers) {
  std::uint64_t const bytes = content.size();
  return {std::move(name), in_memory(std::move(content)), bytes, readers};
}

bool is_needed_by_loader(std::string const& name) {
  return any_glob_matches(
      {"*config*.json", "*model_index.json", "modules.json", "tokenizer*", "vocab*", "merges.txt", "*.model", "*.spm",
       "*.tiktoken", "tekken.json", "special_tokens_map.json", "added_tokens.json", "chat_template*", "modeling_*.py",
       "configuration_*.py", "tokenization_*.py"},
      file_name_of(name));
}

side_file const* find_side_file(std::span<side_file const> files, std::string_view name) {
  auto const found = std::ranges::find_if(files, [&](side_file const& file) { return file.name == name; });
  return found != files.end() ? &*found : nullptr;
}

side_listing list_side_files(store const& files, std::string const& path, part_choice parts) {
  checkpoint_plan const plan = plan_checkpoint(files, path, parts);
  checkpoint_part const& first = plan.parts[0];
  side_survey survey{files, parts};
  if (!first.prefix.empty()) {
    survey.add_folder({"", path},
                      plan.notes.has_modules ? std::set<std::string>{} : parts_of_pipeline(files, path, plan), false);
    return std::move(survey.found);
  }
  // Where one module's file was named, the other modules are copied as they are.
  if (first.folder.empty()) survey.copy_modules();
  std::optional<std::string> folder = first.settings_folder();
  if (!folder) return {};
  // A Trainer keeps DeepSpeed's and FSDP's saves in a folder beside the config.
  bool const is_inner =
      any_glob_matches({"global_step*", "pytorch_model_fsdp_*"}, file_name_of(canonical_path(*folder)));
  if (std::string const above = join_path(*folder, "..");
      is_inner && !has_config(files, *folder) && has_config(files, above))
    folder = above;
  if (!first.folder.empty() || has_config(files, *folder)) survey.add_folder({"", *folder}, {}, false);
  return std::move(survey.found);
}

}  // namespace gpudiff
