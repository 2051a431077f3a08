#pragma once

#include <set>
#include <string>
#include <vector>

#include "audit/rules/rules.hpp"
#include "core/file_format.hpp"
#include "core/value.hpp"

namespace gpudiff::audit {

/// What a checkpoint holds besides its model.
struct inventory {
  /// The names of those weights that are not the model's: an EMA's, or a second model's.
  std::set<std::string> beside{};
  /// The files and parts that training needs to resume, under names that are the same at every step.
  std::set<std::string> parts{};
  std::vector<std::string> unread{};
};

/// The names of those that are the model's own.
std::vector<std::string> model_names(std::vector<tensor_figures> const& tensors, inventory const& holds = {});

/// All that is known of one audited checkpoint. As JSON it is what a nightly run keeps.
struct record {
  checkpoint_figures figures;
  steps moves{};
  std::vector<finding> findings{};
  /// Empty if it could not be opened.
  std::optional<file_format> format{};
  /// The state of its files and gpudiff's version, and the checkpoint before it: a verdict holds while they do.
  std::string stamp{};
  std::string previous{};
  inventory holds{};
  /// The parts that the good checkpoints before it had, and it has not.
  std::vector<std::string> lacks{};
  /// The key of the bad checkpoint that it went on from. Its findings are then only what is new.
  std::string descends_from{};
  /// The name of the checkpoint that it could not be compared with, since that was gone.
  std::string lost_baseline{};
  bool is_accepted = false;
  /// It went on from a bad checkpoint, and its loss is as good as before that.
  bool has_recovered = false;
  /// False in formats 1 and 2, which have the figures of a packed weight's codes and scales in place of its own.
  bool is_decoded = true;

  [[nodiscard]] bool has_error() const;
  [[nodiscard]] bool is_good() const;
  /// It is good only because it was accepted.
  [[nodiscard]] bool is_pardoned() const { return is_good() && (has_error() || !descends_from.empty()); }
};

value to_value(record const& entry);

/// Reads the earlier formats too. Throws for a format that this version does not know.
record record_from(value const& stored);

}  // namespace gpudiff::audit
