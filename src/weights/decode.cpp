#include "weights/decode.hpp"

#include <algorithm>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "weights/layer_parts.hpp"
#include "weights/layouts/layouts.hpp"
#include "weights/packed_source.hpp"

namespace gpudiff {
namespace weights {
namespace {

/// AWQ comes before GPTQ, which takes any other `qweight`.
constexpr std::array all_layouts{as_onnx,     as_awq,     as_gptq, as_bitsandbytes, as_compressed_tensors,
                                 as_modelopt, as_gpt_oss, as_mlx,  as_gguf_scale,   as_scaled_bytes};

bool is_narrow_float(tensor const& entry) { return is_float(entry.type) && traits_of(entry.type).block_bytes == 1; }

/// Integers and 8-bit floats in a quantized model, but for the usual masks and indexes.
bool may_be_codes(tensor const& entry) {
  bool const is_integer = !is_fractional(entry.type) && entry.type != dtype::i64 && entry.type != dtype::boolean;
  return (is_narrow_float(entry) || is_integer) && entry.count() > 1 && !entry.name.ends_with("bias") &&
         !contains(entry.name, "mask") && !entry.name.ends_with("_ids") && !is_activation_scale(entry.name);
}

class model_decoder {
 public:
  model_decoder(std::shared_ptr<checkpoint const> const& stored, std::string path)
      : stored_{*stored}, path_{std::move(path)}, declarations_{declarations_of(*stored)}, result_{stored} {}

  decoded_model run() {
    for (declaration& declared : declarations_) {
      note(result_.methods, declared.method);
      declared.digest = hex_hash(declared.method + to_json(declared.settings));
    }
    for (tensor const& entry : stored_.tensors) {
      if (declared_for(entry).is_known()) recognise(entry);
    }
    if (!found_.weights.empty() || std::ranges::any_of(stored_.tensors, is_narrow_float)) {
      for (declaration const& declared : declarations_) account_for(declared);
      account_for(undeclared_);
    }
    for (tensor const& entry : stored_.tensors) {
      declaration const& declared = declared_for(entry);
      if (!declared.problem.empty() && entry.dims.size() > 1 && may_be_codes(entry)) set_aside_undeclared(entry);
      if (declared.method.empty() || found_.used.contains(entry.name) || !may_be_codes(entry)) continue;
      found_.undecoded.emplace(module_name(entry.name),
                               declared.is_known()
                                   ? formatted("this form of '{}' is unknown, or lacks its scales", declared.method)
                                   : unknown_method(declared));
    }
    if (!found_.weights.empty() || !found_.undecoded.empty()) build_index();
    for (declaration const& declared : declarations_) {
      if (!declared.is_known() && found_.undecoded.empty()) warn(unknown_method(declared));
    }
    return std::move(result_);
  }

 private:
  static void note(std::vector<std::string>& list, std::string const& text) {
    if (!text.empty() && !contains(list, text)) list.push_back(text);
  }

  void warn(std::string const& text) {
    if (!text.empty() && std::ranges::count(result_.notices, text, &notice::text) == 0)
      result_.notices.push_back({path_, text, notice_kind::not_decoded});
  }

  /// The first is enough to refuse the model.
  void note_damage(std::string const& path, std::string const& text) {
    if (!std::exchange(is_damaged_, true))
      result_.notices.insert(result_.notices.begin(), {path, text, notice_kind::undecodable});
  }

  static std::string unknown_method(declaration const& declared) {
    return formatted("the quantization '{}' is unknown", declared.method);
  }

  [[nodiscard]] declaration const& declared_for(tensor const& entry) const {
    auto const found = std::ranges::find_if(
        declarations_, [&](declaration const& declared) { return entry.name.starts_with(declared.prefix); });
    return found != declarations_.end() ? *found : undeclared_;
  }

  void account_for(declaration const& declared) {
    account_for_the_rest(found_, declared, [&](tensor const& entry) { return &declared_for(entry) == &declared; });
  }

  void set_aside_undeclared(tensor const& entry) {
    std::string const& problem = declared_for(entry).problem;
    found_.undecoded.emplace(module_name(entry.name), problem);
    note_damage({}, formatted("{}; it says what packed weights such as '{}' mean", problem, entry.name));
  }

  void recognise(tensor const& entry) {
    // No layout starts from such a tensor, and most models have little else.
    bool const is_wide_float = entry.type == dtype::bf16 || entry.type == dtype::f16 || entry.type == dtype::f32;
    if (is_wide_float && entry.name.ends_with(".weight") && stored_.codes.empty()) return;
    candidate found{stored_, entry, declared_for(entry), spill_};
    try {
      for (auto const layout : all_layouts) {
        recognition_result weight = layout(found);
        if (!weight) continue;
        if (!found.declared.problem.empty()) return set_aside_undeclared(entry);
        return add(found, std::move(*weight));
      }
    } catch (error const& cause) {
      if (!found.declared.problem.empty()) return set_aside_undeclared(entry);
      if (cause.code() == errc::corrupt_file) {
        note_damage(entry.where.data->origin(), formatted("tensor '{}': {}", entry.name, cause.what()));
      } else if (cause.code() != errc::unsupported) {
        throw;
      }
      found_.undecoded.emplace(module_name(entry.name), cause.what());
    }
  }

  void add(candidate const& found, recognised_weight weight) {
    // A tile carries the scales of whole rows.
    constexpr std::uint64_t most_scales = 1 << 22;
    scale_grid const& grid = weight.matrix.grid;
    if (grid.matrix_columns > (weight.matrix.column_groups ? most_scales : INT32_MAX) ||
        grid.columns > std::min(most_scales, grid.matrix_columns))
      fail(errc::unsupported, "its rows are too long, or have too many groups");
    std::vector<std::string>& parts = weight.kind.parts;
    for (tensor const& part : found.taken()) parts.push_back(part.name);
    if (found_.weights.contains(weight.name) || (found.has(weight.name) && !contains(parts, weight.name)))
      fail(errc::unsupported, "'{}' is there both packed and plain", weight.name);

    weight.kind.is_rescaled = weight.kind.is_rescaled || !found.declared.settings["transform_config"].members().empty();
    found_.used.insert(parts.begin(), parts.end());
    if (found.declared.method.empty()) note(result_.methods, weight.method);
    warn(weight.caveat);
    auto values = std::make_shared<packed_source const>(
        std::move(weight.matrix), element_count(weight.dims),
        formatted("{} {} {} {}", weight.method, weight.kind.name, shape_text(weight.dims), found.declared.digest),
        found.taken());
    found_.weights[weight.name] = {
        {weight.name, dtype::f32, weight.dims, std::make_shared<packing const>(std::move(weight.kind))},
        {std::move(values)}};
  }

  void build_index() {
    checkpoint index = stored_;
    std::erase_if(index.tensors, [&](tensor const& entry) { return found_.used.contains(entry.name); });
    std::vector<std::string> names;
    std::string reason;
    for (tensor& entry : index.tensors) {
      auto const module = found_.undecoded.find(module_name(entry.name));
      if (module == found_.undecoded.end() || entry.name.ends_with("bias")) continue;
      entry.packed_as =
          std::make_shared<packing const>(packing{.name = {}, .is_understood = false, .problem = module->second});
      if (names.empty()) reason = module->second;
      names.push_back(entry.name);
    }
    if (!names.empty()) warn(formatted("{}; not decoded: {}", reason, join_some(names)));
    for (auto& [name, weight] : found_.weights) index.tensors.push_back(std::move(weight));
    sort_tensors(index);
    result_.index = std::make_shared<checkpoint const>(std::move(index));
  }

  checkpoint const& stored_;
  std::string path_;
  std::vector<declaration> declarations_;
  declaration undeclared_;
  std::shared_ptr<spill_file> spill_ = std::make_shared<spill_file>();
  decoding found_{stored_};
  bool is_damaged_ = false;
  decoded_model result_;
};

}  // namespace
}  // namespace weights

decoded_model decode_weights(std::shared_ptr<checkpoint const> const& stored, std::string const& path) {
  return with_context(path, [&] { return weights::model_decoder{stored, path}.run(); });
}

}  // namespace gpudiff
