#pragma once

#include "models/roles.hpp"
#include "weights/decode.hpp"

namespace gpudiff {

/// Whether a packed weight is its stored parts, or one tensor of the values that they stand for.
enum class view { stored, decoded };

/// What the tensors of a checkpoint mean. It holds no tensor data.
struct model {
  std::string path{};  ///< as given
  /// In the view that is shown: one of the next two.
  std::shared_ptr<checkpoint const> index{};
  std::shared_ptr<checkpoint const> stored{};
  decoded_model decoded{};
  /// Those of `index` that are selected, in natural order. `role_of` says what each is for.
  std::vector<tensor const*> tensors{};

  /// Selects all tensors of a view, and returns what its readers found. Throws if damage keeps it from being decoded.
  std::vector<notice> show(view wanted);

  /// Whether any stored tensors are not the weights that they seem.
  [[nodiscard]] bool is_packed() const { return decoded.index != stored; }
  [[nodiscard]] std::uint64_t parameters() const;
  [[nodiscard]] std::uint64_t bytes() const;
};

/// The one way to a model, in any format and layout. It reads headers and settings, and shows the stored view.
model open_model(std::string const& path, open_options const& options);

std::vector<tensor const*> all_tensors(checkpoint const& index);
std::vector<std::string> names_of(std::span<tensor const* const> tensors);

}  // namespace gpudiff
