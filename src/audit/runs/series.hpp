#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpudiff {

/// One checkpoint of a run.
struct save {
  std::string path;
  /// Files beside it that belong to it: the other ranks', and the optimizer's.
  std::vector<std::string> companions{};
};

/// The step that its name gives, if any.
std::optional<double> named_step(save const& one);

struct series {
  /// In natural order.
  std::vector<save> saves;
  /// Tells it from a series beside it whose names start alike, as model_100_ema.pt from model_100.pt. Else empty.
  std::string variant{};
};

struct sorted_saves {
  /// The longest first. A series may have just one save.
  std::vector<series> numbered;
  std::vector<save> unnumbered;
  /// Training state that belongs to no save.
  std::vector<std::string> strays;
};

/// Sorts the checkpoints of one folder by their names alone.
sorted_saves sort_into_series(std::vector<std::string> paths);

}  // namespace gpudiff
