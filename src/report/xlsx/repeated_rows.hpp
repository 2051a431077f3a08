#pragma once

namespace gpudiff {

/// What to do with rows that a workbook already has, with the same values under the same headings.
enum class repeated_rows {
  add,
  skip_if_all,  ///< a result that a killed run may have added
  skip_each,    ///< a result that grows from night to night
};

}  // namespace gpudiff
