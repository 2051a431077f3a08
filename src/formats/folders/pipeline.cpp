#include "formats/folders/pipeline.hpp"

#include <algorithm>
#include <array>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/settings.hpp"

namespace gpudiff {
namespace {

bool is_part_without_weights(std::string const& name, std::string const& class_name) {
  constexpr std::array words{"scheduler", "tokenizer", "processor", "extractor", "guider", "guidance", "sampler"};
  std::string const described = lower_case(name + " " + class_name);
  return std::ranges::any_of(words, [&](char const* word) { return contains(described, word); });
}

}  // namespace

std::string pipeline_index_in(std::vector<std::string> const& names) {
  for (char const* name : {"model_index.json", "modular_model_index.json"}) {
    if (contains(names, name)) return name;
  }
  return {};
}

std::vector<pipeline_part> read_pipeline_index(store const& files, std::string const& path) {
  value const index = read_python_json(*with_context(path, [&] { return files.open(path); }));
  std::vector<pipeline_part> parts;
  for (member const& entry : index.members()) {
    // A library and a class, and in a modular pipeline where to load it from. Other entries are settings.
    array const& fields = entry.content.items();
    if (entry.key.starts_with('_') || fields.size() < 2 || fields[0].text().empty() || fields[1].text().empty())
      continue;
    if (fields.size() > 2 && fields[2].if_object() == nullptr) continue;
    pipeline_part& part =
        parts.emplace_back(pipeline_part{entry.key, !is_part_without_weights(entry.key, fields[1].text()), {}});
    for (char const* key : {"repo", "pretrained_model_name_or_path"}) {
      if (part.repository.empty()) part.repository = fields.back()[key].text();
    }
  }
  return parts;
}

}  // namespace gpudiff
