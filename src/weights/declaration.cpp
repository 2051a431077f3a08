#include "weights/declaration.hpp"

#include <algorithm>
#include <array>

#include "core/format.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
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

/// The loaders compute with these as they are, so anything but a whole number, or a list of them, does not load.
std::string misspelt_size_in(value const& settings) {
  constexpr std::array sizes{"bits", "w_bit", "num_bits", "group_size", "q_group_size", "weight_block_size"};
  auto const is_whole = [](value const& size) { return size.is_null() || size.if_integer().has_value(); };
  for (auto const& [key, content] : settings.members()) {
    bool const is_sound =
        content.if_array() != nullptr ? std::ranges::all_of(content.items(), is_whole) : is_whole(content);
    if (contains(sizes, key) && !is_sound) return formatted("its {} is {}, not a whole number", key, to_json(content));
    if (std::string inner = misspelt_size_in(content); !inner.empty()) return inner;
  }
  return {};
}

std::string first_unlisted(value const& settings, char const* list) {
  constexpr std::string_view text =
#include "embedded/quantization.inc"
      ;
  static value const table = parse_relaxed_json(std::string{text});
  for (auto const& [key, content] : settings.members()) {
    if (content.is_set() && std::ranges::count(table[list].items(), key, &value::text) == 0) return key;
  }
  return {};
}

}  // namespace

std::string declaration::unknown_key() const {
  object own;
  for (auto const& [key, content] : settings.members()) {
    // MLX gives single modules settings of their own.
    bool const is_module = method == "mlx" && (contains(key, '.') || !content["bits"].is_null());
    if (std::string const inner = is_module ? first_unlisted(content, "keys") : ""; !inner.empty())
      return formatted("{}.{}", key, inner);
    if (!is_module) own.add(key, content);
  }
  for (auto const& [name, group] : settings["config_groups"].members()) {
    for (std::string const& key :
         {first_unlisted(group, "group_keys"), first_unlisted(group["weights"], "weight_keys")}) {
      if (!key.empty()) return formatted("config_groups.{}.{}", name, key);
    }
  }
  return first_unlisted(own, "keys");
}

std::optional<std::uint32_t> declaration::fewest_integer_bits() const {
  std::optional<std::uint32_t> fewest;
  for (member const& group : settings["config_groups"].members()) {
    value const& weights = group.content["weights"];
    std::uint64_t const bits = weights["num_bits"].if_count().value_or(0);
    bool const is_packed_apart = group.content["format"].text() == "pack-quantized";
    if (weights["type"].text() == "int" && !is_packed_apart && bits >= 2 && bits <= fewest.value_or(8))
      fewest = static_cast<std::uint32_t>(bits);
  }
  return fewest;
}

bool declaration::is_known() const {
  constexpr std::array known{"",    "awq",  "bitsandbytes", "compressed-tensors", "fbgemm_fp8",
                             "fp8", "gptq", "mlx",          "modelopt",           "mxfp4"};
  return contains(known, method);
}

std::vector<std::uint64_t> declaration::box_sides() const {
  std::vector<std::uint64_t> sides;
  auto const add = [&](value const& given) {
    // compressed-tensors also takes "128x128".
    for (std::string const& side : split(given.text(), 'x')) {
      if (is_number(side) && side.size() < 10) sides.push_back(std::stoull(side));
    }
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
        std::ranges::none_of(found, [&](declaration const& other) { return other.prefix == file.prefix; });
    if (!is_new || file.name == "adapter_config.json") continue;
    if (file.problem) {
      found.push_back({.prefix = file.prefix, .problem = file.problem->what()});
    } else if (std::string const misspelt = misspelt_size_in(settings); !misspelt.empty()) {
      found.push_back({.prefix = file.prefix, .problem = formatted("{}: {}", file.name, misspelt)});
    } else if (!settings.members().empty()) {
      found.push_back({file.prefix, method_of(file, settings), settings});
    }
  }
  return found;
}

}  // namespace gpudiff::weights
