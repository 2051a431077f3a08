#include "ops/merge/mismatches.hpp"

#include <cmath>
#include <map>

#include "adapters/matrix.hpp"
#include "ops/adapters/baked_model.hpp"
#include "weights/values.hpp"

namespace gpudiff {
namespace {

constexpr char const* apply_each = "apply each to the base, and merge the results";

/// The cosine between many pairs of factors, from their first values.
class factor_cosine {
 public:
  void add(tensor const* a, tensor const* b) {
    if (a == nullptr || b == nullptr || a->dims != b->dims) return;
    std::vector<float> const x = read_values<float>(*a, 4096);
    std::vector<float> const y = read_values<float>(*b, 4096);
    aa_ += adapters::dot(x, x);
    bb_ += adapters::dot(y, y);
    ab_ += adapters::dot(x, y);
  }

  /// Independent starts give about zero, and training seldom turns a factor further than this from where it began.
  [[nodiscard]] bool is_of_unrelated_factors() const { return ab_ < 0.25 * std::sqrt(aa_ * bb_); }

 private:
  double aa_ = 0, bb_ = 0, ab_ = 0;
};

void require_match(op_context& context, adapters::adapter const& first, std::string const& first_path,
                   adapters::adapter const& other, std::string const& other_path) {
  std::map<std::string, adapters::module_update const*> by_name;
  for (adapters::module_update const& module : first.modules) by_name[module.path.shown() + module.leaf] = &module;
  factor_cosine downs;
  factor_cosine ups;
  for (adapters::module_update const& theirs : other.modules) {
    auto const found = by_name.find(theirs.path.shown() + theirs.leaf);
    if (found == by_name.end() || theirs.kind == adapters::update_kind::difference) continue;
    adapters::module_update const& ours = *found->second;
    if (std::abs(ours.scale - theirs.scale) > 1e-6 * std::abs(ours.scale) ||
        ours.is_transposed != theirs.is_transposed) {
      fail(errc::refused,
           "{}: the adapter's module '{}' has the scale {:g}{}, but {:g} in {}, so their factors cannot be merged; {}",
           other_path, theirs.path.shown(), theirs.scale,
           ours.is_transposed != theirs.is_transposed ? " and another layout" : "", ours.scale, first_path, apply_each);
    }
    // The update is linear in each side, so one side in common is enough. LoKr's sides are its two matrices.
    auto const right = [](adapters::stored_matrix const& m) { return m.whole != nullptr ? m.whole : m.down; };
    downs.add(right(ours.first), right(theirs.first));
    ups.add(ours.first.up != nullptr ? ours.first.up : right(ours.second),
            theirs.first.up != nullptr ? theirs.first.up : right(theirs.second));
    context.runner().watcher().throw_if_stopped();
  }
  if (downs.is_of_unrelated_factors() && ups.is_of_unrelated_factors()) {
    fail(errc::refused,
         "{}: the adapter's factors have nothing in common with those of {}, so merging them would not merge their "
         "updates; {}",
         other_path, first_path, apply_each);
  }
}

}  // namespace

void require_matching_adapters(op_context& context, std::vector<model> const& inputs) {
  std::optional<adapters::adapter> const first = adapter_in(context, inputs[0]);
  if (!first) return;
  for (model const& input : std::span{inputs}.subspan(1)) {
    std::optional<adapters::adapter> const other = adapter_in(context, input);
    if (!other) continue;  // Its tensors have no counterparts, which is refused by name.
    require_usable(context, *first, inputs[0].path);
    require_usable(context, *other, input.path);
    require_match(context, *first, inputs[0].path, *other, input.path);
  }
}

}  // namespace gpudiff
