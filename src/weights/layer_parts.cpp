#include "weights/layer_parts.hpp"

#include <algorithm>
#include "core/expression.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "weights/input_maps.hpp"
#include "weights/scales.hpp"

namespace gpudiff::weights {
namespace {

class layer_accounts {
 public:
  layer_accounts(decoding& found, declaration const& declared, std::function<bool(tensor const&)> const& covers)
      : found_{found}, declared_{declared}, covers_{covers} {
    for (tensor const& entry : found.stored.tensors) {
      if (covers(entry) && !found.used.contains(entry.name) && !is_harmless(entry)) rest_.emplace(entry.name, &entry);
    }
  }

  void run() {
    std::vector<std::string> own;
    for (auto const& [name, weight] : found_.weights) {
      if (covers_(weight)) own.push_back(name);
    }
    if (std::string const key = own.empty() ? "" : declared_.unknown_key(); !key.empty())
      problem_ = formatted("the quantization's setting '{}' is unknown", key);
    for (std::string const& name : own) fold_smoothing(found_.weights.at(name));
    if (!own.empty()) fold_activation_scales();
    for (auto const& [name, group] : declared_.settings["transform_config"]["config_groups"].members()) {
      for (value const& use : group["apply"].items()) fold_transform(name, group, use);
    }
    for (std::string const& name : own) {
      if (std::string const why = problem_.empty() ? stray_in_layer_of(name) : problem_; !why.empty())
        give_up(name, why);
    }
    // Narrow floats without a scale are weights as they are, unless something unknown lies beside them.
    for (auto const& [name, entry] : rest_) {
      if (!is_float(entry->type) || traits_of(entry->type).block_bytes != 1 || !name.ends_with(".weight")) continue;
      if (std::string const why = stray_in_layer_of(name); !why.empty())
        found_.undecoded.emplace(module_name(name), why);
    }
  }

 private:
  static bool is_harmless(tensor const& entry) {
    return entry.name.ends_with("bias") || entry.name.ends_with(".weight_shape") || is_activation_scale(entry.name);
  }

  /// Fused experts share their module, so each has only the names that start with its own.
  [[nodiscard]] std::string stray_in_layer_of(std::string const& weight) const {
    std::string const start = weight.ends_with(".weight") ? module_name(weight) : weight;
    for (auto next = rest_.lower_bound(start); next != rest_.end() && next->first.starts_with(start); ++next) {
      if (next->first != weight) return formatted("what '{}' does to its layer is unknown", next->first);
    }
    return {};
  }

  void give_up(std::string const& weight, std::string const& why) {
    for (std::string const& part : found_.weights.at(weight).packed_as->parts) found_.used.erase(part);
    found_.weights.erase(weight);
    found_.undecoded.emplace(module_name(weight), why);
  }

  /// `part` becomes a part of the weight, whose values are now at `changed`.
  void absorb(tensor& weight, tensor const& part, location changed) {
    packing kind = *weight.packed_as;
    kind.parts.push_back(part.name);
    kind.is_rescaled = true;
    weight.packed_as = std::make_shared<packing const>(std::move(kind));
    weight.where = std::move(changed);
    found_.used.insert(part.name);
    rest_.erase(part.name);
  }

  static bool has_one_for_each_input(tensor const& factors, tensor const& weight) {
    return is_float(factors.type) && weight.dims.size() == 2 && factors.dims == shape{weight.dims[1]};
  }

  /// ModelOpt's SmoothQuant and AWQ.
  void fold_smoothing(tensor& weight) {
    tensor const* const factors = found_.stored.find(module_name(weight.name) + "pre_quant_scale");
    if (factors != nullptr && has_one_for_each_input(*factors, weight))
      absorb(weight, *factors, with_input_factors(weight, *factors, /*divides=*/false));
  }

  /// AWQ divides an activation by `scales`. Its output goes into the one layer beside it that has as many inputs.
  void fold_activation_scales() {
    for (auto const& [name, scales] : std::map{rest_}) {
      if (!name.ends_with(".scales") || found_.undecoded.contains(module_name(name))) continue;
      std::string const activation = module_name(name);
      std::string const block = module_name(activation.substr(0, activation.size() - 1));
      std::vector<tensor*> fitting;
      for (auto next = found_.weights.lower_bound(block);
           next != found_.weights.end() && next->first.starts_with(block); ++next) {
        if (has_one_for_each_input(*scales, next->second)) fitting.push_back(&next->second);
      }
      if (fitting.size() == 1 && declared_.method == "awq") {
        absorb(*fitting[0], *scales, with_input_factors(*fitting[0], *scales, /*divides=*/true));
      } else {
        found_.undecoded.emplace(activation, formatted("which layer '{}' belongs to is unknown", name));
      }
    }
  }

  static bool is_among(value const& targets, std::string const& module) {
    return std::ranges::any_of(targets.items(), [&](value const& target) {
      std::string const& text = target.text();
      return text.starts_with("re:") ? expression{"^(?:" + text.substr(3) + ")"}.occurs_in(module) : text == module;
    });
  }

  /// Layers of one size share their rotation, which only the first may store.
  [[nodiscard]] tensor const* rotation_for(tensor const& weight, std::string const& leaf, std::uint64_t size) const {
    if (tensor const* const own = found_.stored.find(module_name(weight.name) + leaf)) return own;
    auto const shared = std::ranges::find_if(found_.stored.tensors, [&](tensor const& entry) {
      return entry.name.ends_with("." + leaf) && entry.dims == shape{size, size};
    });
    return shared != found_.stored.tensors.end() ? &*shared : nullptr;
  }

  /// compressed-tensors' rotations of weights are in the stored ones already. Of those at run time, a plain Hadamard
  /// rotation of the inputs of quantized layers that are named can be folded.
  void fold_transform(std::string const& name, value const& group, value const& use) {
    bool const is_in_weights = use["location"].text().starts_with("weight_") && !group["requires_grad"].is_true();
    std::size_t folded = 0;
    bool fits = use["location"].text() == "input" && group["type"].text().ends_with("hadamard") &&
                !group["randomize"].is_true() && !contains(use["targets"].texts(), "Linear");
    auto const is_target = [&](std::string const& weight) {
      std::string const module = weight.substr(declared_.prefix.size(), weight.rfind('.') - declared_.prefix.size());
      return weight.ends_with(".weight") && is_among(use["targets"], module) && !is_among(use["ignore"], module);
    };
    for (auto& [weight_name, weight] : found_.weights) {
      if (!covers_(weight) || !fits || !is_target(weight_name)) continue;
      std::uint64_t const size = group["head_dim"].if_count().value_or(weight.dims.back());
      tensor const* const rotation = rotation_for(weight, name + "_input.weight", size);
      fits = rotation != nullptr && is_float(rotation->type) && rotation->dims == shape{size, size} && size != 0 &&
             weight.dims.back() % size == 0;
      if (!fits) break;
      absorb(weight, *rotation, with_input_rotation(weight, *rotation, use["inverse"].is_true()));
      ++folded;
    }
    bool const leaves_some =
        fits && std::ranges::any_of(rest_, [&](auto const& entry) { return is_target(entry.first); });
    if (!is_in_weights && (!fits || folded == 0 || leaves_some))
      problem_ = formatted("'{}' in its transform_config changes what layers compute at run time", name);
  }

  decoding& found_;
  declaration const& declared_;
  std::function<bool(tensor const&)> const& covers_;
  /// The tensors that are no part of a packed weight, but for biases and the scales of activations.
  std::map<std::string, tensor const*> rest_;
  /// What keeps all of its weights from being decoded.
  std::string problem_;
};

}  // namespace

std::string module_name(std::string const& name) {
  std::size_t const below_weight = name.find(".weight.");
  return name.substr(0, (below_weight != std::string::npos ? below_weight : name.rfind('.')) + 1);
}

void account_for_the_rest(decoding& found, declaration const& declared,
                          std::function<bool(tensor const&)> const& covers) {
  layer_accounts{found, declared, covers}.run();
}

}  // namespace gpudiff::weights
