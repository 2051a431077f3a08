#pragma once

#include <array>
#include <optional>
#include <span>

#include <deque>
#include "adapters/names.hpp"
#include "adapters/peft_settings.hpp"
#include "core/enum_names.hpp"
#include "formats/checkpoint.hpp"

// An adapter is a list of updates to a base's modules. docs/adapters.md gives the formulas.
namespace gpudiff::adapters {

/// The last is read, and not written.
enum class dialect { peft, kohya, diffusers, mlx };
constexpr std::array<std::string_view, 4> names_of_enum(dialect /*tag*/) {
  return {"peft", "kohya", "diffusers", "mlx"};
}

enum class update_kind { lora, loha, lokr, difference };
constexpr std::array<std::string_view, 4> names_of_enum(update_kind /*tag*/) {
  return {"lora", "loha", "lokr", "difference"};
}

/// A matrix as it is stored: whole, as up x down, or with a convolution's core between those.
struct stored_matrix {
  tensor const* whole = nullptr;
  tensor const* up = nullptr;
  tensor const* down = nullptr;
  tensor const* core = nullptr;
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::uint64_t rank = 0;
};

struct module_update {
  module_path path;
  /// Of the tensor that it changes.
  std::string leaf = "weight";
  update_kind kind = update_kind::lora;
  /// LoHa multiplies the two elementwise, and LoKr takes their Kronecker product. The others have one.
  stored_matrix first{};
  stored_matrix second{};
  /// DoRA's norms.
  tensor const* magnitude = nullptr;
  bool magnitude_is_of_inputs = false;
  /// The base stores inputs by outputs, as GPT-2 and embeddings do.
  bool is_transposed = false;
  bool is_embedding = false;
  std::uint64_t rank = 0;
  double alpha = 0;
  double scale = 1;
  /// Of the base's matrix, with all axes after the first as one.
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  /// PEFT wraps a module once for each of its parameters that has a LoRA. So many wrappers lie around this one.
  std::size_t outer_wrappers = 0;
  /// For one expert of mlx-lm's, the name of their stack and its place there.
  std::string stack{};
  std::uint64_t expert = 0;
};

/// Rows that take the place of the base's.
struct trained_rows {
  std::string name;
  tensor const* values;
  std::vector<std::uint64_t> rows;
};

/// A tensor that takes the place of the base's.
struct replacement {
  std::string name;
  tensor const* values;
  /// It is the base's own, and not a copy that one module trained. So it also replaces what is tied to it.
  bool is_shared = false;
};

struct adapter {
  adapters::dialect dialect = dialect::kohya;
  std::vector<module_update> modules;
  std::vector<replacement> replacements;
  std::vector<trained_rows> tokens;
  /// Never null.
  std::shared_ptr<peft_settings const> settings;
  /// What the modules point to, where that is no stored tensor.
  std::shared_ptr<std::deque<tensor>> views = std::make_shared<std::deque<tensor>>();
  /// What is damaged or not understood. Nothing may be computed from an adapter that has any.
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
  /// PEFT saved it, and its scales are a guess. Under any other name, loaders take a file without a config for scale 1.
  bool lacks_its_config = false;
  /// Then its scales are unknown, and it has a problem that says why.
  bool has_unreadable_settings = false;

  /// Throws the first problem.
  void require_understood(std::string const& path) const;
  /// Also throws if its modules say what it does only together with its base.
  void require_self_contained(std::string const& path) const;
};

/// None if `index` is no adapter. Only its `tensors` are looked at. It reads no values but alphas.
std::optional<adapter> read_adapter(checkpoint const& index, std::span<tensor const* const> tensors);

/// The component that a tensor of an adapter belongs to.
std::string component_of_tensor(std::string const& name);

}  // namespace gpudiff::adapters
