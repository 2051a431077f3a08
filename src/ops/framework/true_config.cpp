#include "ops/framework/true_config.hpp"

#include <algorithm>
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "engine/measures/difference.hpp"
#include "formats/folders/model_config.hpp"
#include "models/loaders/live_model.hpp"
#include "models/names.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

/// An output's tensor that the config's own model lacks, or has in another shape.
struct new_shape {
  tensor_header const* header;
  tensor const* before;

  [[nodiscard]] bool keeps_all_but_rows() const {
    return before != nullptr && !header->dims.empty() && !before->dims.empty() &&
           std::equal(header->dims.begin() + 1, header->dims.end(), before->dims.begin() + 1, before->dims.end());
  }
};

std::vector<new_shape> new_shapes_in(model const& described, std::span<output_tensor const> tensors) {
  std::vector<new_shape> found;
  for (output_tensor const& output : tensors) {
    tensor const* const shown = described.index->find(output.header.name);
    tensor const* const stored = described.stored->find(output.header.name);
    auto const fits = [&](tensor const* known) { return known != nullptr && known->dims == output.header.dims; };
    if (!fits(shown) && !fits(stored)) found.push_back({&output.header, shown != nullptr ? shown : stored});
  }
  return found;
}

std::vector<tensor const*> dropped_from(model const& described, std::span<output_tensor const> tensors) {
  std::set<std::string_view> written;
  for (output_tensor const& output : tensors) written.insert(output.header.name);
  std::vector<tensor const*> dropped = all_tensors(*described.index);
  std::erase_if(dropped, [&](tensor const* entry) {
    return written.contains(entry->name) || (entry->is_packed() && written.contains(entry->packed_as->parts[0])) ||
           is_activation_scale(entry->name);
  });
  return dropped;
}

void fit_vocabulary(value const& config, std::string& text, std::vector<new_shape>& shapes,
                    std::span<output_tensor const> tensors) {
  bool const is_nested = config["text_config"].if_object() != nullptr;
  typed_config const whole{config};
  std::optional<std::uint64_t> const tokens =
      whole.part(is_nested ? "text_config" : "").setting("vocab_size").if_count();
  auto const is_by_token = [&](new_shape const& one) {
    return one.keeps_all_but_rows() && one.before->dims[0] == tokens;
  };
  auto const first = std::ranges::find_if(shapes, is_by_token);
  if (first == shapes.end()) return;
  std::uint64_t const rows = first->header->dims[0];
  auto const is_left_behind = [&](output_tensor const& output) {
    return is_head_or_embedding(output.header.name) && output.header.dims.size() == 2 && output.header.dims[0] != rows;
  };
  if (std::ranges::any_of(tensors, is_left_behind)) return;
  std::erase_if(shapes, [&](new_shape const& one) { return is_by_token(one) && one.header->dims[0] == rows; });
  if (is_nested) set_member(text, {"text_config", "vocab_size"}, rows);
  if (!is_nested || !config["vocab_size"].is_null()) set_member(text, {"vocab_size"}, rows);
}

/// An adapter's classifier has labels that only its author knows.
void fit_labels(value const& config, std::string& text, std::vector<new_shape>& shapes) {
  auto const is_classifier = [](new_shape const& one) {
    return any_glob_matches(names_table()["classifiers"].texts(), one.header->name) && !one.header->dims.empty() &&
           (one.before == nullptr || one.keeps_all_but_rows());
  };
  auto const first = std::ranges::find_if(shapes, is_classifier);
  constexpr std::uint64_t most_labels = 1 << 20;
  if (first == shapes.end() || first->header->dims[0] > most_labels) return;
  std::uint64_t const count = first->header->dims[0];
  std::erase_if(shapes, [&](new_shape const& one) { return is_classifier(one) && one.before != nullptr; });
  if (count == (config["id2label"].is_null() ? 2 : config["id2label"].members().size())) return;
  object labels;
  object ids;
  for (std::uint64_t i = 0; i < count; ++i) {
    labels.add(std::to_string(i), formatted("LABEL_{}", i));
    ids.add(formatted("LABEL_{}", i), i);
  }
  set_member(text, {"id2label"}, labels);
  set_member(text, {"label2id"}, ids);
  replace_member(text, {"num_labels"}, count);
}

bool have_equal_inputs(engine& runner, output_tensor const& a, output_tensor const& b) {
  if (a.inputs.size() != b.inputs.size() || a.header.dims != b.header.dims) return false;
  for (std::size_t i = 0; i < a.inputs.size(); ++i) {
    if (!have_equal_values(runner, *a.inputs[i], *b.inputs[i])) return false;
  }
  return true;
}

/// Of what is to be written, without values.
checkpoint index_of(std::span<output_tensor const> tensors) {
  checkpoint index;
  index.tensors = vector_from(tensors, [](output_tensor const& output) { return tensor{output.header, {}}; });
  sort_tensors(index);
  return index;
}

}  // namespace

void fit_config_to_shapes(op_context& context, model const& described, std::span<output_tensor const> tensors,
                          std::vector<side_file>& files) {
  std::vector<new_shape> shapes = new_shapes_in(described, tensors);
  std::vector<tensor const*> const dropped = dropped_from(described, tensors);
  if (shapes.empty() && dropped.empty()) return;
  std::vector<std::string> unknown = names_of(dropped);
  std::vector<std::string> needed;
  checkpoint const written = index_of(tensors);
  edit_config(files, "config.json", [&](value const& config, std::string& text) {
    fit_vocabulary(config, text, shapes, tensors);
    fit_labels(config, text, shapes);
    std::optional<live_model> const live = live_model::of(written, config);
    if (!live) return;
    std::erase_if(shapes, [&](new_shape const& one) {
      bool const is_live = live->rules().loads(one.header->name);
      if (is_live && one.before != nullptr) needed.push_back(one.header->name);
      return is_live;
    });
    std::erase_if(unknown, [&](std::string const& name) {
      bool const is_live = live->rules().loads(name);
      if (is_live && !live->is_filled_by_tie(name)) needed.push_back(name);
      return is_live || live->rules().ignores(name);
    });
  });
  for (new_shape const& one : shapes) unknown.push_back(one.header->name);
  std::string const start =
      formatted("{}: the config is that of {}, from which the output", context.task().output(), described.path);
  if (!needed.empty()) {
    context.refuse(guard::misfit, formatted("{} drops or reshapes {}, so it would not load", start, join_some(needed)),
                   "write a file, or give {} and mend the config");
  }
  if (!unknown.empty())
    context.warn(formatted("{} adds, drops or reshapes {}; it may not load", start, join_some(unknown)));
}

void fit_config_to_ties(engine& runner, std::span<output_tensor const> tensors, std::vector<side_file>& files) {
  edit_config(files, "config.json", [&](value const& config, std::string& text) {
    typed_config const whole{config};
    // T5 ties whatever its config says, and keeps tensors apart that differ.
    if (!whole.ties_embeddings() || whole.entry["tied"].text() == "111") return;
    checkpoint const written = index_of(tensors);
    std::optional<live_model> const live = live_model::of(written, config);
    if (!live || live->rules().has_ties_by_pattern()) return;
    auto const output_for = [&](std::string const& name) -> output_tensor const& {
      return *std::ranges::find(tensors, live->stored_as(name)->name, [](auto const& one) { return one.header.name; });
    };
    bool differ = false;
    for (std::vector<std::string> const& group : live->ties()) {
      if (std::ranges::any_of(group, [&](std::string const& name) { return live->stored_as(name) == nullptr; })) return;
      for (std::string const& name : group)
        differ = differ || !have_equal_inputs(runner, output_for(group[0]), output_for(name));
    }
    if (!differ) return;
    set_member(text, {tie_key}, false);
    if (config["text_config"].if_object() != nullptr) set_member(text, {"text_config", tie_key}, false);
  });
}

}  // namespace gpudiff
