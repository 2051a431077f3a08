#include "adapters/adapter.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "adapters/mlx.hpp"
#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/settings.hpp"
#include "models/names.hpp"
#include "weights/values.hpp"

namespace gpudiff::adapters {
namespace {

constexpr std::string_view peft_prefix = "base_model.model.";

/// The end of a tensor's name, and its role in its module.
constexpr std::array<std::pair<std::string_view, std::string_view>, 35> roles{
    {{".lora_down.weight", "down"},
     {".lora_up.weight", "up"},
     {".lora_mid.weight", "mid"},
     {".lora_A.weight", "down"},
     {".lora_B.weight", "up"},
     {".lora_B.bias", "up_bias"},
     {".lora.down.weight", "down"},
     {".lora.up.weight", "up"},
     {".lora_linear_layer.down.weight", "down"},
     {".lora_linear_layer.up.weight", "up"},
     {"_lora.down.weight", "down"},
     {"_lora.up.weight", "up"},
     {".lora_embedding_A", "embedding_down"},
     {".lora_embedding_B", "embedding_up"},
     {".lora_magnitude_vector", "magnitude"},
     {".lora_magnitude_vector.weight", "magnitude"},
     {".hada_w1_a", "hada_w1_a"},
     {".hada_w1_b", "hada_w1_b"},
     {".hada_w2_a", "hada_w2_a"},
     {".hada_w2_b", "hada_w2_b"},
     {".hada_t1", "hada_t1"},
     {".hada_t2", "hada_t2"},
     {".lokr_w1", "lokr_w1"},
     {".lokr_w1_a", "lokr_w1_a"},
     {".lokr_w1_b", "lokr_w1_b"},
     {".lokr_w2", "lokr_w2"},
     {".lokr_w2_a", "lokr_w2_a"},
     {".lokr_w2_b", "lokr_w2_b"},
     {".lokr_t2", "lokr_t2"},
     {".dora_scale", "dora_scale"},
     {".alpha", "alpha"},
     {".diff", "diff"},
     {".token_adapter.trainable_tokens_delta", "tokens"},
     {".trainable_tokens_delta", "tokens"},
     {".diff_b", "diff_b"}}};

/// One module's tensors. Each is taken out as it is used, so what remains was not understood.
struct module_parts {
  std::map<std::string_view, tensor const*> by_role;

  [[nodiscard]] bool has_any(std::string_view start) const {
    auto const next = by_role.lower_bound(start);
    return next != by_role.end() && next->first.starts_with(start);
  }

  tensor const* take(std::string_view role) {
    auto const found = by_role.extract(role);
    if (found.empty()) return nullptr;
    if (tensor const& entry = *found.mapped(); !is_real(entry.type) || entry.count() == 0)
      fail(errc::unsupported, "tensor '{}' is {} {}, which no factor can be", entry.name, name_of(entry.type),
           shape_text(entry.dims));
    return found.mapped();
  }
};

stored_matrix whole_matrix(tensor const& entry) {
  std::uint64_t const rows = entry.dims.empty() ? 1 : entry.dims[0];
  return {.whole = &entry, .rows = rows, .columns = entry.count() / rows};
}

/// LyCORIS stores the up factor of a core transposed, and `up_leads_with_rank` says so.
stored_matrix product_of(tensor const* up, tensor const* down, tensor const* core, bool up_leads_with_rank) {
  if (up == nullptr || down == nullptr) fail(errc::corrupt_file, "one of its two factors is missing");
  if (up->dims.size() < 2 || down->dims.size() < 2 || (core != nullptr && core->dims.size() < 2))
    fail(errc::corrupt_file, "its factors were saved flat");
  stored_matrix const left = whole_matrix(*up);
  stored_matrix const right = whole_matrix(*down);
  bool const is_turned = core != nullptr && up_leads_with_rank;
  std::uint64_t const inner = is_turned ? left.rows : left.columns;
  if (inner != (core != nullptr ? core->dims[0] : right.rows) || (core != nullptr && core->dims[1] != right.rows))
    fail(errc::corrupt_file, "the ranks of its factors disagree: {} and {}", shape_text(up->dims),
         shape_text(down->dims));
  std::uint64_t const taps = core != nullptr ? core->count() / inner / right.rows : 1;
  return {nullptr, up, down, core, is_turned ? left.columns : left.rows, right.columns * taps, right.rows};
}

stored_matrix lycoris_matrix(module_parts& parts, std::string const& kind, char number) {
  std::string const stem = kind + "_w" + number;
  if (tensor const* const whole = parts.take(stem)) return whole_matrix(*whole);
  return product_of(parts.take(stem + "_a"), parts.take(stem + "_b"), parts.take(kind + "_t" + number), true);
}

void take_matrices(module_parts& parts, module_update& update) {
  if (parts.has_any("hada") || parts.has_any("lokr")) {
    update.kind = parts.has_any("hada") ? update_kind::loha : update_kind::lokr;
    update.first = lycoris_matrix(parts, update.kind == update_kind::loha ? "hada" : "lokr", '1');
    update.second = lycoris_matrix(parts, update.kind == update_kind::loha ? "hada" : "lokr", '2');
  } else {
    update.is_transposed = update.is_embedding = parts.has_any("embedding");
    std::string const start = update.is_embedding ? "embedding_" : "";
    update.first = product_of(parts.take(start + "up"), parts.take(start + "down"), parts.take("mid"), false);
  }
  bool const is_kronecker = update.kind == update_kind::lokr;
  update.rank = update.second.rank != 0 ? update.second.rank : update.first.rank;
  update.rows = checked_multiply(update.first.rows, is_kronecker ? update.second.rows : 1);
  update.columns = checked_multiply(update.first.columns, is_kronecker ? update.second.columns : 1);
  if (update.kind == update_kind::loha &&
      (update.second.rows != update.rows || update.second.columns != update.columns))
    fail(errc::corrupt_file, "its two products differ in shape");
  tensor const* const scales = parts.take("dora_scale");
  update.magnitude = scales != nullptr ? scales : parts.take("magnitude");
  update.magnitude_is_of_inputs =
      scales != nullptr && scales->dims.size() > 1 && scales->dims[0] == 1 && update.rows != 1;
  if (update.magnitude != nullptr && (update.magnitude_is_of_inputs ? update.columns % update.magnitude->count() != 0
                                                                    : update.magnitude->count() != update.rows))
    fail(errc::corrupt_file, "its DoRA magnitudes {} do not fit its factors", shape_text(update.magnitude->dims));
}

void take_scale(module_parts& parts, peft_settings const& settings, module_update& update) {
  std::optional<double> alpha = settings.alpha_of(update.path.name);
  if (tensor const* const stored = parts.take("alpha")) alpha = read_values<double>(*stored, kernels::tile_elements)[0];
  auto rank = static_cast<double>(update.rank);
  if (rank == 0) rank = settings.rank_of(update.path.name).value_or(0);
  update.alpha = settings.fixed_scale() ? *settings.fixed_scale() * rank : alpha.value_or(rank);
  if (!std::isfinite(update.alpha)) fail(errc::corrupt_file, "its alpha is not finite");
  if (rank != 0) update.scale = update.alpha / (settings.is_rank_stabilised() ? std::sqrt(rank) : rank);
  if (update.kind == update_kind::lora && settings.is_transposed()) update.is_transposed = true;
  if (update.is_transposed && update.magnitude_is_of_inputs)
    fail(errc::unsupported, "DoRA by the inputs of a transposed weight is not understood");
  if (update.is_transposed) std::swap(update.rows, update.columns);
}

module_update difference_of(module_path const& path, char const* leaf, tensor const& entry, double scale) {
  stored_matrix const values = whole_matrix(entry);
  return {.path = path,
          .leaf = leaf,
          .kind = update_kind::difference,
          .first = values,
          .scale = scale,
          .rows = values.rows,
          .columns = values.columns};
}

module_path path_of_module(std::string name) {
  bool const is_peft = name.starts_with(peft_prefix);
  name = replace_all(name.substr(is_peft ? peft_prefix.size() : 0), ".processor.", ".");
  if (name.ends_with(".to_out") && contains(name, ".attn") && !is_peft) name += ".0";
  return split_component(name, !is_peft && !contains(name, '.'), !is_peft);
}

class adapter_reader {
 public:
  explicit adapter_reader(checkpoint const& index) : index_{index} {}

  std::optional<adapter> read(std::span<tensor const* const> tensors) {
    std::uint64_t known_bytes = 0;
    std::uint64_t other_bytes = 0;
    peft_settings const& own = settings_for("");
    found_.settings = std::make_shared<peft_settings const>(own);
    bool const is_mlx = own.is_of_mlx() || std::ranges::any_of(tensors, is_mlx_factor);
    std::vector<tensor const*> const respelled =
        is_mlx ? as_peft_tensors(tensors, *found_.views, stacks_) : std::vector<tensor const*>{};
    for (tensor const* entry : is_mlx ? std::span{respelled} : tensors)
      (sort_in(*entry) ? known_bytes : other_bytes) += entry->bytes();
    if (is_mlx) other_bytes = bytes_beside_mlx_factors(tensors);
    // A whole model may have a few factors of its own.
    if (!own.exist() && (parts_.empty() || other_bytes > known_bytes)) return std::nullopt;
    for (auto& [name, parts] : parts_) {
      try {
        add_module(name, parts);
      } catch (error const& cause) {
        if (cause.code() == errc::io) throw;
        found_.problems.push_back(formatted("module '{}': {}", name, cause.what()));
      }
    }
    for (auto const& [part, settings] : settings_) {
      found_.problems.insert(found_.problems.begin(), settings.problems().begin(), settings.problems().end());
      found_.has_unreadable_settings = found_.has_unreadable_settings || !settings.is_readable();
    }
    if (own.exist() && index_.metadata.find("lora_adapter_metadata") == nullptr) found_.dialect = dialect::peft;
    if (found_.dialect == dialect::peft && !own.exist() && own.problems().empty()) {
      found_.warnings.emplace_back("no adapter_config.json came with it, so its scale is taken to be 1");
      found_.lacks_its_config = is_saved_by_peft(index_) || is_mlx;
    }
    if (is_mlx) found_.dialect = dialect::mlx;
    return std::move(found_);
  }

 private:
  /// False for a tensor that is no part of an adapter.
  bool sort_in(tensor const& entry) {
    std::string const name = without_adapter_name(entry.name);
    bool const is_peft = name.starts_with(peft_prefix);
    if (is_peft) found_.dialect = dialect::peft;
    for (auto const& [ending, role] : roles) {
      if (!name.ends_with(ending)) continue;
      parts_[name.substr(0, name.size() - ending.size())].by_role[role] = &entry;
      if (role == "down" && ending != roles[0].first && found_.dialect == dialect::kohya)
        found_.dialect = dialect::diffusers;
      return true;
    }
    if (is_peft && !contains(name, ".lora_") &&
        (any_glob_matches({"*.weight", "*.bias", "*.running_*", "*.num_batches_tracked"}, name) ||
         found_.settings->saves_whole(name))) {
      found_.replacements.push_back(
          {replace_all(replace_all(name.substr(peft_prefix.size()), ".base_layer.", "."), ".token_adapter.", "."),
           &entry, contains(name, ".base_layer.")});
      return true;
    }
    // A bundled textual inversion changes no weight.
    if (!name.starts_with("bundle_emb."))
      found_.problems.push_back(formatted("tensor '{}' is of no variant that is understood", entry.name));
    return false;
  }

  peft_settings const& settings_for(std::string const& part) {
    return settings_.try_emplace(part, index_, part).first->second;
  }

  void add_tokens(module_path const& path, tensor const& values) {
    std::vector<std::uint64_t> rows = found_.settings->trained_rows(path.name);
    if (values.dims.size() != 2 || values.dims[0] != rows.size())
      fail(errc::corrupt_file, "its config names {}, and it holds {}", counted(rows.size(), "token"),
           shape_text(values.dims));
    found_.tokens.push_back({path.name + ".weight", &values, std::move(rows)});
  }

  void add_module(std::string const& name, module_parts& parts) {
    constexpr std::string_view wrapped = ".base_layer";
    module_path path = path_of_module(name);
    std::size_t wrappers = 0;
    for (; path.name.ends_with(wrapped); ++wrappers) path.name.resize(path.name.size() - wrapped.size());
    if (tensor const* const rows = parts.take("tokens")) add_tokens(path, *rows);
    for (auto const& [role, leaf] : {std::pair{"diff", "weight"}, std::pair{"diff_b", "bias"}}) {
      if (tensor const* const entry = parts.take(role)) found_.modules.push_back(difference_of(path, leaf, *entry, 1));
    }
    if (parts.by_role.empty()) return;
    module_update update{.path = path, .outer_wrappers = wrappers};
    if (auto const place = stacks_.find(path.name); place != stacks_.end())
      std::tie(update.stack, update.expert) = place->second;
    take_matrices(parts, update);
    take_scale(parts, settings_for(found_.dialect == dialect::diffusers ? name.substr(0, name.find('.')) : ""), update);
    tensor const* const bias = parts.take("up_bias");
    if (!parts.by_role.empty())
      fail(errc::unsupported, "tensor '{}' is of no variant that is understood", parts.by_role.begin()->second->name);
    found_.modules.push_back(update);
    if (bias != nullptr) found_.modules.push_back(difference_of(path, "bias", *bias, update.scale));
  }

  checkpoint const& index_;
  adapter found_;
  std::map<std::string, module_parts, decltype(&natural_less)> parts_{natural_less};
  std::map<std::string, peft_settings> settings_;
  places_in_stacks stacks_;
};

}  // namespace

void adapter::require_understood(std::string const& path) const {
  if (problems.empty()) return;
  fail(errc::unsupported, "{}: {}{}", path, problems[0],
       problems.size() > 1 ? formatted("; and {}", counted(problems.size() - 1, "further problem")) : "");
}

void adapter::require_self_contained(std::string const& path) const {
  require_understood(path);
  if (settings->has_parameters() || !tokens.empty()) {
    fail(errc::unsupported,
         "{}: what its {} change depends on its base; apply it, and extract a LoRA with delta --rank", path,
         tokens.empty() ? "target_parameters" : "trainable_token_indices");
  }
}

std::optional<adapter> read_adapter(checkpoint const& index, std::span<tensor const* const> tensors) {
  auto const is_telling = [](tensor const* entry) {
    return contains(entry->name, "lora") || contains(entry->name, ".hada_") || contains(entry->name, ".lokr_");
  };
  // A merged model may lie beside the config of its adapter.
  if (!is_saved_as_adapter(index) && std::ranges::none_of(tensors, is_telling)) return std::nullopt;
  return adapter_reader{index}.read(tensors);
}

std::string component_of_tensor(std::string const& name) { return path_of_module(name).component; }

}  // namespace gpudiff::adapters
