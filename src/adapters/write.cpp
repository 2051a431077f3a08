#include "adapters/write.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "adapters/live_names.hpp"
#include "adapters/placement.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace gpudiff::adapters {
namespace {

tensor tensor_of(std::string name, shape dims, std::span<float const> values) {
  return {{std::move(name), dtype::f32, std::move(dims)},
          in_memory({reinterpret_cast<char const*>(values.data()), values.size_bytes()})};
}

bool has_any(std::span<lora_module const> modules, std::vector<std::string> const& patterns) {
  return std::ranges::any_of(modules, [&](lora_module const& one) {
    return any_glob_matches(patterns, flattened(pieces_of(one.path, 0)[0].path.name));
  });
}

/// One module for each that it stands for in the layout of diffusers.
std::vector<lora_module> in_diffusers_layout(lora_module const& whole) {
  std::vector<lora_module> parts;
  if (layout_of(whole.path).empty()) return {whole};
  if (whole.magnitudes_are_of_columns)
    fail(errc::unsupported, "module '{}' is DoRA by inputs, which cannot be renamed", whole.path.name);
  std::vector<piece> pieces = pieces_of(whole.path, whole.factors.up.rows);
  std::ranges::stable_sort(pieces, [](piece const& a, piece const& b) { return a.offset < b.offset; });
  for (piece const& part : pieces) {
    if (part.offset == 0) {
      parts.push_back(whole);
      parts.back().path = part.path;
      parts.back().factors.up = matrix::zeros(0, whole.factors.up.columns);
      parts.back().magnitudes.clear();
    }
    matrix& up = parts.back().factors.up;
    kernels::matrix_view const rows = whole.factors.up.some_rows(part.first_row, part.rows);
    up.values.insert(up.values.end(), rows.data, rows.data + rows.size());
    up.rows += part.rows;
    for (std::size_t i = 0; !whole.magnitudes.empty() && i < part.rows; ++i)
      parts.back().magnitudes.push_back(whole.magnitudes[part.first_row + i]);
  }
  return parts;
}

/// A base in the layout of diffusers or transformers has the names that PEFT needs.
void put_dots_back(std::vector<lora_module>& modules, checkpoint const* base, live_model const* live) {
  std::map<std::string, std::string> known;
  for (std::string const& name : live != nullptr ? live->names() : std::vector<std::string>{}) {
    if (auto const module = module_of(name, false)) known.emplace(piece{module->path, 0, 0}.key(), module->path.name);
  }
  bool const in_pipeline = base != nullptr && is_pipeline(*base);
  for (std::size_t i = 0; base != nullptr && i < base->tensors.size(); ++i) {
    std::optional<base_module> const module = module_of(base->tensors[i].name, in_pipeline);
    if (module && layout_of(module->path).empty()) known.emplace(piece{module->path, 0, 0}.key(), module->path.name);
  }
  for (lora_module& one : modules) {
    if (one.is_settled) continue;
    auto const found = known.find(piece{one.path, 0, 0}.key());
    std::optional<std::string> const name = found != known.end() ? found->second
                                            : one.path.is_flat   ? with_dots(one.path.name)
                                                                 : one.path.name;
    if (!name)
      fail(errc::refused, "cannot tell where the dots of '{}' go; give --base, the model that it is for",
           one.path.name);
    // Two towers may have modules of one plain name.
    bool const is_live = live != nullptr && !one.path.is_flat && live->find(one.path.name + ".weight");
    if (!is_live) one.path = {one.path.component, *name};
    if (live != nullptr) settle_by_loader(one, *live);
  }
}

/// kohya's factors are those of the matrix as it is stored, and PEFT's of embeddings and GPT-2's layers are transposed.
void turn_for_peft(std::vector<lora_module>& modules) {
  bool const is_gpt2 = std::ranges::any_of(modules, [](lora_module const& one) {
    return !one.is_transposed && one.path.name.ends_with(".c_attn") &&
           one.factors.down.columns == 3 * one.factors.up.rows;
  });
  for (lora_module& one : modules) {
    if (one.is_settled || one.is_transposed || !one.kernel.empty()) continue;
    one.is_embedding = is_embedding(one.path);
    one.is_transposed = one.is_embedding || (is_gpt2 && is_conv1d(one.path));
    if (one.is_transposed != one.magnitudes_are_of_columns && !one.magnitudes.empty())
      fail(errc::unsupported, "module '{}' has DoRA magnitudes along the other axis than PEFT's", one.path.name);
    if (one.is_transposed) one.factors = transposed(one.factors);
  }
}

void add_factors(written_adapter& out, lora_module const& one, std::string const& down_name,
                 std::string const& up_name) {
  shape down{one.factors.down.rows, one.factors.down.columns / element_count(one.kernel)};
  shape up{one.factors.up.rows, one.factors.up.columns};
  down.insert(down.end(), one.kernel.begin(), one.kernel.end());
  up.resize(down.size(), 1);
  out.tensors.push_back(tensor_of(down_name, down, one.factors.down.values));
  out.tensors.push_back(tensor_of(up_name, up, one.factors.up.values));
}

void add_for_kohya(written_adapter& out, lora_module one, bool has_two_encoders, bool is_flux) {
  std::string const& part = one.path.component;
  std::string name = flattened(one.path.name);
  if (!part.empty() && name.starts_with("encoder_layers")) name.insert(0, "text_model_");
  name.insert(0, part.empty()             ? "lora_unet_"
                 : part != "text_encoder" ? (is_flux ? "lora_te3_" : "lora_te2_")
                 : has_two_encoders       ? "lora_te1_"
                                          : "lora_te_");
  if (one.is_transposed) one.factors = transposed(one.factors);
  add_factors(out, one, name + ".lora_down.weight", name + ".lora_up.weight");
  auto const alpha = static_cast<float>(one.scale * static_cast<double>(one.factors.down.rows));
  out.tensors.push_back(tensor_of(name + ".alpha", {}, {&alpha, 1}));
  if (one.magnitudes.empty()) return;
  shape dims(2 + one.kernel.size(), 1);
  dims[one.magnitudes_are_of_columns ? 1 : 0] = one.magnitudes.size();
  out.tensors.push_back(tensor_of(name + ".dora_scale", dims, one.magnitudes));
}

void add_for_peft(written_adapter& out, lora_module const& one, std::string const& name) {
  if (one.is_embedding) {
    add_factors(out, one, name + ".lora_embedding_A", name + ".lora_embedding_B");
  } else {
    add_factors(out, one, name + ".lora_A.weight", name + ".lora_B.weight");
  }
  if (one.magnitudes.empty()) return;
  shape dims(one.kernel.empty() ? 1 : 2 + one.kernel.size(), 1);
  dims[one.kernel.empty() ? 0 : 1] = one.magnitudes.size();
  out.tensors.push_back(tensor_of(name + ".lora_magnitude_vector", dims, one.magnitudes));
}

/// What follows each dot in the modules' names.
std::set<std::string> endings_among(std::vector<lora_module const*> const& modules) {
  std::set<std::string> endings;
  for (lora_module const* one : modules) {
    std::string const& name = one->path.name;
    for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1))
      endings.insert(name.substr(dot + 1));
  }
  return endings;
}

/// The commonest rank and alpha, with a pattern for each module that has others.
object config_of(std::vector<lora_module const*> const& modules) {
  auto const setting_of = [](lora_module const* one) {
    std::size_t const own_rank = one->factors.down.rows / one->experts;
    return std::pair{own_rank, one->scale * static_cast<double>(own_rank)};
  };
  std::map<std::pair<std::size_t, double>, std::size_t> counts;
  for (lora_module const* one : modules) ++counts[setting_of(one)];
  auto const [rank, alpha] =
      std::ranges::max_element(counts, [](auto const& a, auto const& b) { return a.second < b.second; })->first;
  auto const number = [](double x) {
    return x == std::rint(x) && std::abs(x) < 1e9 ? value{static_cast<std::int64_t>(x)} : value{x};
  };
  array targets;
  object ranks;
  object alphas;
  array parameters;
  bool has_transposed = false;
  std::set<std::string> const endings = endings_among(modules);
  for (lora_module const* one : modules) {
    // diffusers takes `text_model.` off the keys if the encoder has no such part, and leaves the config as it is.
    std::string const name =
        one->path.component.empty() ? one->path.name : replace_all(one->path.name, "text_model.", "");
    // PEFT matches a pattern against the ends of names.
    std::string const pattern = (endings.contains(name) && name == one->path.name ? "^" : "") + name;
    (one->is_parameter ? parameters : targets).emplace_back(name);
    if (setting_of(one).first != rank) ranks.add(pattern, setting_of(one).first);
    if (setting_of(one).second != alpha) alphas.add(pattern, number(setting_of(one).second));
    has_transposed = has_transposed || (one->is_transposed && !one->is_embedding);
    if (one->magnitudes.empty() != modules[0]->magnitudes.empty())
      fail(errc::refused,
           "module '{}' is of another kind than the others, which one PEFT config cannot say; leave it out with "
           "--exclude",
           one->path.name);
  }
  object config{{"peft_type", "LORA"},
                {"r", rank},
                {"lora_alpha", number(alpha)},
                {"target_modules", targets.empty() ? value{} : value{std::move(targets)}},
                {"rank_pattern", std::move(ranks)},
                {"alpha_pattern", std::move(alphas)},
                {"fan_in_fan_out", has_transposed && parameters.empty()},
                {"use_dora", !modules[0]->magnitudes.empty()}};
  if (parameters.empty()) return config;
  config.add("target_parameters", std::move(parameters));
  config.add("peft_version", "0.19.0");  // The first that lays stacks out as these are.
  return config;
}

}  // namespace

written_adapter write_adapter(std::vector<lora_module> modules, naming const& rules) {
  value const& families = tables()["families"];
  bool const is_flux = has_any(modules, families["flux"].texts());
  bool const has_two_encoders =
      is_flux || has_any(modules, families["sdxl"].texts()) ||
      std::ranges::any_of(modules, [](lora_module const& one) { return one.path.component == "text_encoder_2"; });
  std::vector<lora_module> laid_out;
  for (lora_module& one : modules) {
    // kohya's files keep the authors' layout, except in SD 1 and 2 and in text encoders.
    bool const stays = rules.wanted == dialect::kohya && one.path.component.empty() &&
                       (has_two_encoders || layout_of(one.path) == "bfl");
    for (lora_module& part : stays ? std::vector{one} : in_diffusers_layout(one)) laid_out.push_back(std::move(part));
    one.factors = {};
  }
  written_adapter out;
  if (rules.wanted == dialect::kohya) {
    for (lora_module& one : laid_out) add_for_kohya(out, std::move(one), has_two_encoders, is_flux);
    return out;
  }
  put_dots_back(laid_out, rules.base, rules.live);
  turn_for_peft(laid_out);
  std::string const denoiser = has_any(laid_out, families["sd"].texts()) ? "unet" : "transformer";
  std::map<std::string, std::vector<lora_module const*>> by_part;
  std::set<std::string> paths;
  for (lora_module const& one : laid_out) paths.insert(one.path.name);
  for (lora_module& one : laid_out) {
    if (rules.live != nullptr && one.path.component.empty() && rules.live->rules().hides_from_peft(one.path.name))
      fail(errc::refused,
           "PEFT would rename '{}' as it loads the adapter, and then ignore it; leave it out with --exclude",
           one.path.name);
    if (one.is_parameter && (rules.wanted != dialect::peft || !rules.has_config))
      fail(errc::refused, "only PEFT's config can put a LoRA on '{}'; write a folder, whose name ends in /",
           one.path.name);
    std::string const part = one.path.component.empty() ? denoiser : one.path.component;
    if (rules.wanted == dialect::peft && !rules.has_config) one.factors.up.scale(std::exchange(one.scale, 1));
    add_for_peft(
        out, one,
        (rules.wanted == dialect::peft ? "base_model.model" : part) + "." + peft_place_of(one, paths, rules.live));
    by_part[part].push_back(&one);
  }
  if (rules.wanted == dialect::peft && by_part.size() > 1)
    fail(errc::refused,
         "a PEFT adapter is for one model, and this has {} parts; choose one with --include, or give --dialect "
         "diffusers",
         by_part.size());
  object prefixed;
  for (auto const& [part, own] : by_part) {
    out.config = config_of(own);
    for (auto const& [key, content] : out.config) prefixed.add(formatted("{}.{}", part, key), content);
  }
  if (rules.wanted == dialect::peft && !rules.has_config && out.config["fan_in_fan_out"].is_true())
    fail(errc::refused,
         "only a config can say that this base is stored transposed; write a folder, whose name ends in /");
  out.metadata.add("format", "pt");
  if (rules.wanted == dialect::diffusers) out.metadata.add("lora_adapter_metadata", to_json(prefixed));
  return out;
}

}  // namespace gpudiff::adapters
