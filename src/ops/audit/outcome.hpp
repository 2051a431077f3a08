#pragma once

#include <string>
#include <vector>

#include "report/change_map.hpp"
#include "rules/record.hpp"

namespace gpudiff::audit {

/// What a report needs of a run. It keeps little of each record, so that a run of any length fits.
class outcome {
 public:
  /// A deleted checkpoint shows in the charts and nowhere else.
  enum class standing { present, pending, deleted };

  void add(record const& entry, standing state);
  [[nodiscard]] report to_report() const;

 private:
  struct audited {
    std::string path;
    std::optional<file_format> format;
    audit::verdict verdict;
    std::vector<finding> findings;
    double moved;
  };

  [[nodiscard]] std::vector<chart> charts() const;

  std::vector<audited> checkpoints_;
  std::vector<std::string> steps_;
  std::vector<std::uint64_t> bad_steps_;
  change_map by_layer_;
  change_map by_module_;
};

}  // namespace gpudiff::audit
