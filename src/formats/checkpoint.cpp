#include "formats/checkpoint.hpp"

#include <algorithm>
#include <utility>

#include "core/natural_order.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/limits.hpp"

namespace gpudiff {

tensor const* checkpoint::find(std::string_view name) const {
  auto const found = std::ranges::partition_point(tensors, [&](tensor const& t) { return natural_less(t.name, name); });
  return found != tensors.end() && found->name == name ? &*found : nullptr;
}

value const& checkpoint::settings_in(std::string_view name, std::string_view prefix) const {
  static value const none;
  auto const found = std::ranges::find_if(
      settings, [&](settings_file const& file) { return file.name == name && file.prefix == prefix; });
  return found != settings.end() ? found->content : none;
}

void list_unread(checkpoint& index, std::vector<unread_part> const& parts) {
  std::vector<unread_part>& all = index.unread;
  all.insert(all.end(), parts.begin(), parts.end());
  std::ranges::sort(all, [](unread_part const& a, unread_part const& b) {
    return a.name == b.name ? a.may_be_weights && !b.may_be_weights : natural_less(a.name, b.name);
  });
  auto const same_name = [](unread_part const& a, unread_part const& b) { return a.name == b.name; };
  all.erase(std::unique(all.begin(), all.end(), same_name), all.end());
}

std::vector<std::string> unread_weights_of(checkpoint const& index) {
  std::vector<std::string> names;
  for (unread_part const& part : index.unread) {
    if (part.may_be_weights) names.push_back(part.name);
  }
  return names;
}

void sort_tensors(checkpoint& index) {
  std::vector<tensor>& tensors = index.tensors;
  ordered_names sorted = natural_order(vector_from<std::string_view>(tensors, &tensor::name));
  if (sorted.repeated) fail(errc::corrupt_file, "duplicate tensor name '{}'", *sorted.repeated);
  std::vector<std::size_t>& order = sorted.places;
  for (std::size_t start = 0; start < order.size(); ++start) {
    if (order[start] == start) continue;
    tensor first = std::move(tensors[start]);
    std::size_t place = start;
    for (; order[place] != start; place = std::exchange(order[place], place))
      tensors[place] = std::move(tensors[order[place]]);
    tensors[place] = std::move(first);
    order[place] = place;
  }
}

void absorb_provenance(checkpoint& whole, checkpoint const& part, std::string const& prefix) {
  std::vector<unread_part> unread = part.unread;
  for (unread_part& entry : unread) entry.name.insert(0, prefix);
  if (!unread.empty()) list_unread(whole, unread);
  whole.files.insert(whole.files.end(), part.files.begin(), part.files.end());
  whole.notices.insert(whole.notices.end(), part.notices.begin(), part.notices.end());
  whole.checksums.insert(whole.checksums.end(), part.checksums.begin(), part.checksums.end());
  for (auto const& [name, number] : part.trainer_numbers) whole.trainer_numbers.emplace_back(prefix + name, number);
  for (auto [name, stated] : part.codes) {
    stated.scale.insert(0, prefix);
    if (!stated.zero_point.empty()) stated.zero_point.insert(0, prefix);
    whole.codes.emplace(prefix + name, std::move(stated));
  }
  std::vector<std::string>& globals = whole.foreign_globals;
  globals.insert(globals.end(), part.foreign_globals.begin(), part.foreign_globals.end());
  std::sort(globals.begin(), globals.end());
  globals.erase(std::unique(globals.begin(), globals.end()), globals.end());
}

void append_tensors(checkpoint& whole, std::vector<tensor> tensors, std::string const& prefix) {
  for (tensor& entry : tensors) {
    require_room_for_tensor(whole.tensors.size());
    entry.name.insert(0, prefix);
    whole.tensors.push_back(std::move(entry));
  }
}

void require_room_for_tensor(std::size_t count_so_far) {
  if (count_so_far >= limits::tensors) {
    fail(errc::unsupported, "more than the limit of {} tensors", with_commas(limits::tensors));
  }
}

std::vector<tensor const*> require_no_overlap(std::vector<tensor> const& tensors) {
  std::vector<tensor const*> by_offset;
  by_offset.reserve(tensors.size());
  for (tensor const& entry : tensors) {
    if (entry.count() != 0) by_offset.push_back(&entry);
  }
  auto const offset_of = [](tensor const* entry) { return entry->where.offset; };
  if (!std::ranges::is_sorted(by_offset, {}, offset_of)) std::ranges::stable_sort(by_offset, {}, offset_of);
  auto const clash = std::ranges::adjacent_find(
      by_offset, [](tensor const* a, tensor const* b) { return b->where.offset - a->where.offset < a->bytes(); });
  if (clash != by_offset.end())
    fail(errc::corrupt_file, "tensors '{}' and '{}' overlap", clash[0]->name, clash[1]->name);
  return by_offset;
}

void fail_truncated(std::uint64_t size, std::uint64_t needed, std::vector<std::string> const& lost) {
  fail(errc::corrupt_file, "truncated: cut short by {} byte{} (it has {} of {}){}; copy or download it again",
       needed - size, needed - size == 1 ? "" : "s", size, needed,
       lost.empty() ? "" : formatted(", which loses {}: {}", counted(lost.size(), "tensor"), join_some(lost)));
}

void require_tensors_within(std::vector<tensor> const& tensors, std::uint64_t file_size) {
  std::vector<std::string> lost;
  std::uint64_t needed = 0;
  for (tensor const& entry : tensors) {
    std::uint64_t const end = checked_add(entry.where.offset, entry.bytes());
    if (end <= file_size || entry.bytes() == 0) continue;
    needed = std::max(needed, end);
    lost.push_back("'" + entry.name + "'");
  }
  if (!lost.empty()) fail_truncated(file_size, needed, lost);
}

}  // namespace gpudiff
