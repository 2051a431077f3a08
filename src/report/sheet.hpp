#pragma once

#include <string>
#include <vector>

#include "report/report.hpp"

namespace gpudiff {

/// JSON objects, in a list that may be lazy, with members that all of them share.
struct record_list {
  value records;
  object shared{};
};

/// A sheet with a row for each record, from the members named by `keys`.
table sheet_of_records(std::vector<std::string> const& keys, std::vector<record_list> lists);

/// A sheet with a row for each tensor of each of a report's `models`. A row also sees its model's `path`.
table sheet_of_tensors(std::vector<std::string> const& keys, value const& models);

}  // namespace gpudiff
