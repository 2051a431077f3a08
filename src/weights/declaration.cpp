#include "weights/declaration.hpp"

#include <algorithm>
#include <array>

#include "core/contains.hpp"
#include "core/text.hpp"

namespace gpudiff::weights {
namespace {

/// The older files hold nothing but the quantization.
value const& quantization_in(settings_file const& file) {
  value const& all = file.content;
  if (file.name == "quantize_config.json" || file.name == "quant_config.json") return all;
  for (value const* found :
       {&all["quantization"], &all["quantization_config"], &all["text_config"]["quantization_config"]}) {
    if (!found->members().empty()) return *found;
  }
  return all["compression_config"];
}

/// Those that name no method are known by a key of their own.
std::string method_of(settings_file const& file, value const& settings) {
  std::string named = lower_case(settings["quant_method"].text());
  if (named.starts_with("bitsandbytes") || !settings["load_in_8bit"].is_null()) return "bitsandbytes";
  if (!named.empty()) return named;
  if (!settings["quant_algo"].is_null()) return "modelopt";
  if (!settings["w_bit"].is_null()) return "awq";
  if (settings["bits"].is_null()) return "unnamed";
  return file.name == "quantize_config.json" || !settings["desc_act"].is_null() ? "gptq" : "mlx";
}

}  // namespace

bool declaration::is_known() const {
  constexpr std::array known{"",    "awq",  "bitsandbytes", "compressed-tensors", "fbgemm_fp8",
                             "fp8", "gptq", "mlx",          "modelopt",           "mxfp4"};
  return contains(known, method);
}

std::vector<std::uint64_t> declaration::box_sides() const {
  std::vector<std::uint64_t> sides;
  auto const add = [&](value const& given) {
    for (value const& side : given.if_array() != nullptr ? given.items() : array{given}) {
      if (auto const size = side.if_count()) sides.push_back(*size);
    }
  };
  for (char const* key : {"weight_block_size", "group_size", "q_group_size"}) add(settings[key]);
  for (member const& group : settings["config_groups"].members()) {
    for (char const* key : {"group_size", "block_structure"}) add(group.content["weights"][key]);
  }
  return sides;
}

std::vector<declaration> declarations_of(checkpoint const& stored) {
  std::vector<declaration> found;
  for (settings_file const& file : stored.settings) {
    value const& settings = quantization_in(file);
    bool const is_new =
        std::none_of(found.begin(), found.end(), [&](declaration const& other) { return other.prefix == file.prefix; });
    if (is_new && !settings.members().empty()) found.push_back({file.prefix, method_of(file, settings), settings});
  }
  return found;
}

}  // namespace gpudiff::weights
