#pragma once

#include <string>

namespace gpudiff {

enum class notice_kind {
  oddity,         ///< the input is usable, and the user should know
  inconsistency,  ///< its files contradict each other, though a loader may not mind
  outside_root,   ///< weights that --root would select were not read
  other_weights,  ///< the folder also holds weights that no loader would take
  not_decoded,    ///< packed weights stay as they are stored, or something had to be assumed of them
  undecodable,    ///< the parts of a packed weight contradict each other, or their settings cannot be read
};

/// Something that a reader found and did not stop for. Code goes by `kind`; the words are for people.
struct notice {
  /// Of the file or folder. Empty if `text` names it.
  std::string path;
  std::string text;
  notice_kind kind = notice_kind::oddity;

  [[nodiscard]] std::string message() const { return path.empty() ? text : path + ": " + text; }
};

}  // namespace gpudiff
