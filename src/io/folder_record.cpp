#include "io/folder_record.hpp"

#include <map>

#include "core/error.hpp"
#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

constexpr std::uint64_t record_format = 1;

/// By each name as JSON spells it, since a name need not be UTF-8.
std::map<std::string, std::uint64_t> recorded_sizes(std::string const& path) {
  constexpr std::size_t largest = 100'000'000;
  std::map<std::string, std::uint64_t> sizes;
  try {
    value const record = is_regular_file(path) ? parse_json(read_whole_file(path, largest)) : value{};
    if (record["format"].if_count() != record_format) return {};
    for (member const& entry : record["files"].members())
      sizes[to_json(entry.key)] = entry.content.if_count().value_or(0);
  } catch (error const&) {
    return {};  // Then nothing in the folder is known.
  }
  return sizes;
}

}  // namespace

std::string record_of_folder(std::string const& folder) {
  object files;
  for (std::string const& name : files_below(folder))
    files.add(name, status_of(join_path(folder, name)).value_or(file_status{}).size);
  return to_indented_json(object{{"format", record_format}, {"files", std::move(files)}});
}

std::optional<std::string> foreign_file_in(std::string const& folder) {
  std::string const record = join_path(folder, folder_record_name);
  std::map<std::string, std::uint64_t> const sizes = recorded_sizes(record);
  std::int64_t const recorded_at = status_of(record).value_or(file_status{}).modified_ns;
  for (std::string const& name : files_below(folder)) {
    if (name == folder_record_name) continue;
    auto const known = sizes.find(to_json(name));
    std::optional<file_status> const now = status_of(join_path(folder, name));
    if (known == sizes.end() || !now || now->size != known->second || now->modified_ns > recorded_at) return name;
  }
  return std::nullopt;
}

}  // namespace gpudiff
