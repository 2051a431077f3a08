#pragma once

#include "lineage/descent.hpp"
#include "report/report.hpp"

namespace gpudiff::lineage {

struct unread_model {
  std::string path;
  /// It starts with the file at fault.
  std::string message;
};

struct registry {
  std::vector<sketched_model> models;
  std::vector<unread_model> errors;
};

report report_of(std::shared_ptr<descent const> const& found, std::vector<unread_model> const& errors);

}  // namespace gpudiff::lineage
