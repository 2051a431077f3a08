#include "report/sheet.hpp"

#include <algorithm>
#include <memory>

#include "core/ranges.hpp"

namespace gpudiff {

table sheet_of_records(std::vector<std::string> const& keys, std::vector<record_list> lists) {
  table sheet;
  for (std::string const& key : keys) sheet.columns.push_back({key});
  std::vector<std::size_t> ends;
  for (record_list const& list : lists) {
    lazy_array const* const lazy = list.records.if_lazy();
    ends.push_back(sheet.rows += lazy != nullptr ? lazy->size : list.records.items().size());
  }
  sheet.row = [keys, ends, all = std::make_shared<std::vector<record_list> const>(std::move(lists))](std::size_t row) {
    auto const which = static_cast<std::size_t>(std::upper_bound(ends.begin(), ends.end(), row) - ends.begin());
    record_list const& list = (*all)[which];
    row -= which == 0 ? 0 : ends[which - 1];
    value record = list.records.if_lazy() != nullptr ? list.records.if_lazy()->item(row) : list.records.items()[row];
    if (record.if_text() != nullptr) record = object{{"name", record}};
    return vector_from<value>(keys, [&](std::string const& key) {
      return list.shared.find(key) != nullptr ? list.shared[key] : record[key];
    });
  };
  return sheet;
}

table sheet_of_tensors(std::vector<std::string> const& keys, value const& models) {
  std::vector<record_list> lists;
  for (value const& entry : models.items()) lists.push_back({entry["tensors"], {{"path", entry["path"]}}});
  return sheet_of_records(keys, std::move(lists));
}

}  // namespace gpudiff
