#include "models/loaders/conversion.hpp"

#include <algorithm>
#include <utility>
#include "core/error.hpp"
#include "core/ranges.hpp"
#include "models/views.hpp"

namespace gpudiff {
namespace {

using view_list = std::vector<tensor>;

/// Does a rule's steps in turn. A step that cannot be done leaves no tensor.
class conversion_run {
 public:
  conversion_run(live_place const& place, typed_config const& config, std::span<tensor const* const> counterparts)
      : place_{place}, config_{config}, counterparts_{counterparts} {}

  view_list run(conversion_inputs const& inputs) {
    array const& steps = place_.conversion->steps();
    bool const stacks = steps[0]["op"].text() == "MergeModulelist";
    view_list views;
    for (std::vector<tensor const*> const& source : inputs) {
      view_list own = vector_from(source, [](tensor const* entry) { return *entry; });
      if (own.empty() || !std::ranges::all_of(own, can_be_viewed)) return {};
      if (stacks) {
        for (tensor& view : own) view.dims.insert(view.dims.begin(), 1);
        own = joined(own, 0);
      }
      if (own.empty()) return {};
      append(views, own);
    }
    for (value const& step : std::span{steps}.subspan(stacks ? 1 : 0)) {
      shapes_.push_back(vector_from(views, &tensor::dims));
      if (!views.empty()) views = take(step, std::move(views));
    }
    if (views.size() != place_.names.size()) return {};
    for (std::size_t i = 0; i < views.size(); ++i) views[i].name = place_.names[i];
    return views;
  }

  /// After `run`, from its results back to one tensor for each source.
  [[nodiscard]] view_list undo(view_list views) const {
    array const& steps = place_.conversion->steps();
    for (std::size_t i = 1; i <= shapes_.size(); ++i) {
      value const& step = steps[steps.size() - i];
      std::vector<shape> const& before = shapes_[shapes_.size() - i];
      std::string const& op = step["op"].text();
      std::size_t const axis = step["dim"].if_count().value_or(0);
      if (op == "Concatenate") {
        views = slices_of(views[0], axis, before);
      } else if (op == "PermuteForRope") {
        views = permuted_for_rope(step, std::move(views), /*back=*/false);
      } else if (op == "Chunk" || op == "Split") {
        views = joined(views, axis);
      } else if (op == "Interleave") {
        views = {evens_then_odds(views[0], axis, /*back=*/true)};
      } else if (!step["check_dims"].is_true() || views[0].dims != before[0]) {
        views = {transposed(views[0], step["dim0"].if_count().value_or(0), step["dim1"].if_count().value_or(0))};
      }
    }
    return views;
  }

  static view_list slices_of(tensor const& whole, std::size_t axis, std::vector<shape> const& parts) {
    std::uint64_t end = 0;
    return vector_from(parts, [&](shape const& part) {
      return slice_of(whole, axis, std::exchange(end, end + part[axis]), part[axis]);
    });
  }

 private:
  static bool can_be_viewed(tensor const& entry) {
    return !is_blocked(entry.type) && entry.is_understood() && entry.count() != 0;
  }

  [[nodiscard]] view_list take(value const& step, view_list views) const {
    std::string const& op = step["op"].text();
    std::size_t const axis = step["dim"].if_count().value_or(0);
    if (op == "Concatenate") return joined(views, axis);
    if (op == "PermuteForRope") return permuted_for_rope(step, std::move(views), /*back=*/true);
    if (views.size() != 1 || axis >= views[0].dims.size()) return {};
    if (op == "Chunk" || op == "Split") return cut(views[0], axis, op == "Chunk");
    if (op == "Transpose") return turned(step, views[0]);
    if (op == "Interleave" && views[0].dims[axis] % 2 == 0) return {evens_then_odds(views[0], axis)};
    return {};
  }

  static view_list joined(view_list const& views, std::size_t axis) {
    auto const fits = [&](tensor const& view) {
      shape dims = view.dims;
      if (dims.size() != views[0].dims.size() || axis >= dims.size()) return false;
      dims[axis] = views[0].dims[axis];
      return dims == views[0].dims && view.type == views[0].type && view.type_name() == views[0].type_name();
    };
    return std::ranges::all_of(views, fits) ? view_list{concatenated(views, axis)} : view_list{};
  }

  [[nodiscard]] view_list cut(tensor const& whole, std::size_t axis, bool is_equal) const {
    view_list parts;
    std::uint64_t start = 0;
    for (tensor const* counterpart : counterparts_) {
      if (!is_equal && (counterpart == nullptr || counterpart->dims.size() != whole.dims.size())) return {};
      std::uint64_t const size = is_equal ? whole.dims[axis] / counterparts_.size() : counterpart->dims[axis];
      if (size == 0 || size > whole.dims[axis] - start) return {};
      parts.push_back(slice_of(whole, axis, start, size));
      start += size;
    }
    return start == whole.dims[axis] ? parts : view_list{};
  }

  [[nodiscard]] view_list turned(value const& step, tensor const& view) const {
    if (step["check_dims"].is_true() && counterparts_[0] != nullptr && counterparts_[0]->dims == view.dims)
      return {view};
    std::size_t const first = step["dim0"].if_count().value_or(0);
    std::size_t const second = step["dim1"].if_count().value_or(0);
    return std::max(first, second) < view.dims.size() ? view_list{transposed(view, first, second)} : view_list{};
  }

  [[nodiscard]] view_list permuted_for_rope(value const& step, view_list views, bool back) const {
    std::string const& key = step["subconfig_key"].text();
    typed_config const part = config_.part(config_.entry["parts"][key].is_null() ? "" : key);
    std::uint64_t const heads = part.setting("num_attention_heads").if_count().value_or(1);
    std::vector<std::string> const layers = step["permute_layer_names"].texts();
    for (std::size_t i = 0; i < std::min(views.size(), place_.names.size()); ++i) {
      auto const is_named = [&](std::string const& layer) { return contains(place_.names[i], layer); };
      if (!layers.empty() && std::ranges::none_of(layers, is_named)) continue;
      if (!splits_into_heads(views[i], heads)) return {};
      views[i] = rope_permuted(views[i], heads, back);
    }
    return views;
  }

  live_place const& place_;
  typed_config const& config_;
  std::span<tensor const* const> counterparts_;
  /// Before each step but the stacking.
  std::vector<std::vector<shape>> shapes_;
};

}  // namespace

std::vector<tensor> convert_as_loader(conversion_inputs const& inputs, live_place const& place,
                                      typed_config const& config, std::span<tensor const* const> counterparts) {
  return conversion_run{place, config, counterparts}.run(inputs);
}

std::vector<tensor> convert_back(conversion_inputs const& inputs, live_place const& place, typed_config const& config,
                                 std::vector<tensor> live) {
  std::vector<tensor const*> stored = matrices_in_stack(inputs, *place.conversion);
  view_list views;
  if (!stored.empty()) {
    std::uint64_t start = 0;
    for (tensor const* matrix : stored)
      views.push_back({live[0], live[0].where.after(std::exchange(start, start + matrix->count()) * sizeof(float))});
  } else {
    std::vector<tensor const*> const counterparts = vector_from(live, [](tensor const& one) { return &one; });
    conversion_run steps{place, config, counterparts};
    steps.run(inputs);
    views = steps.undo(live);
    for (std::vector<tensor const*> const& source : inputs) append(stored, source);
  }
  if (views.size() != stored.size())
    fail(errc::unsupported, "'{}' cannot be put back into the form that it is stored in", place.names[0]);
  for (std::size_t i = 0; i < views.size(); ++i)
    views[i] = {{stored[i]->name, dtype::f32, stored[i]->dims}, views[i].where};
  return views;
}

std::vector<tensor const*> matrices_in_stack(conversion_inputs const& inputs, loading_rule const& rule) {
  array const& steps = rule.steps();
  bool const joins_rows =
      steps.size() == 2 && steps[1]["op"].text() == "Concatenate" && steps[1]["dim"].if_count() == 1;
  if (steps[0]["op"].text() != "MergeModulelist" || (steps.size() != 1 && !joins_rows)) return {};
  if (std::ranges::any_of(inputs, [&](auto const& source) { return source.size() != inputs[0].size(); })) return {};
  std::vector<tensor const*> matrices;
  for (std::size_t expert = 0; expert < inputs[0].size(); ++expert) {
    for (std::vector<tensor const*> const& source : inputs) matrices.push_back(source[expert]);
  }
  return matrices;
}

}  // namespace gpudiff
