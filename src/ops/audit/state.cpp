#include "ops/audit/state.hpp"

#include <algorithm>

#include "core/contains.hpp"
#include "core/json_read.hpp"
#include "core/json_write.hpp"
#include "core/text.hpp"
#include "core/version.hpp"
#include "formats/run_folder.hpp"
#include "io/paths.hpp"

namespace gpudiff::audit {
namespace {

constexpr std::size_t largest_record = 2'000'000'000;

std::string short_hash(std::string const& text) { return kernels::hex_hash(text).substr(0, 16); }

}  // namespace

state_folder::state_folder(op_context& context, std::string const& first_checkpoint)
    : context_{context}, run_folder_{parent_of(first_checkpoint)} {
  job const& task = context.task();
  if (!task.flag("resume")) return;
  std::string const name = file_name_of(first_checkpoint);
  array identity{canonical_path(task.resolve(run_folder_)), name.substr(0, name.find_first_of("0123456789"))};
  for (char const* option : {"include", "exclude", "root", "ignore", "align"}) identity.push_back(task.option(option));
  for (char const* option : {"spike_factor", "magnitude_factor", "zero_stretch"})
    identity.emplace_back(task.amount(option));
  folder_ = join_path(task.resolve(task.option("out").text()), ".gpudiff/audit/" + short_hash(to_json(identity)));
}

std::string state_folder::key_of(std::string const& path) const {
  if (parent_of(path) == run_folder_) return file_name_of(path);
  return formatted("{}#{}", file_name_of(path), short_hash(canonical_path(context_.task().resolve(parent_of(path)))));
}

std::vector<std::string> state_folder::with_deleted(std::vector<std::string> const& present) const {
  std::vector<std::string> all = present;
  if (folder_.empty() || !is_folder(folder_)) return all;
  for (std::string const& file : list_folder(folder_)) {
    if (file.starts_with('.') || !file.ends_with(".json") || contains(file, '#')) continue;
    std::string const path = join_path(run_folder_, file.substr(0, file.rfind('.')));
    auto const later =
        std::find_if(all.begin(), all.end(), [&](std::string const& other) { return natural_less(path, other); });
    // One that is later than all that are left was rolled back, and is no part of this run's history.
    if (later != all.end() && !context_.inputs().status(context_.task().resolve(path))) all.insert(later, path);
  }
  return all;
}

void state_folder::clear_leftovers(std::vector<std::string> const& present) const {
  if (folder_.empty()) return;
  std::vector<std::string> records;
  records.reserve(present.size());
  for (std::string const& path : present) records.push_back(join_path(folder_, key_of(path) + ".json"));
  remove_temporary_files(records);
}

std::optional<record> state_folder::load(std::string const& path) const {
  std::string const file = join_path(folder_, key_of(path) + ".json");
  if (folder_.empty() || !status_of(file)) return std::nullopt;
  try {
    record entry = record_from(parse_json(read_whole_file(file, largest_record)));
    entry.figures.path = path;
    return entry;
  } catch (error const& cause) {
    context_.warn(formatted("{}: this record of an earlier audit was ignored: {}", file, cause.what()));
    return std::nullopt;
  }
}

void state_folder::store(record const& entry) const {
  if (!folder_.empty())
    write_file_atomically(join_path(folder_, key_of(entry.figures.path) + ".json"), to_json(to_value(entry)));
}

std::string state_folder::stamp_of(std::string const& path) const {
  if (folder_.empty()) return {};
  std::string const resolved = context_.task().resolve(path);
  std::string description = version();
  for (std::string const& file : files_under(context_.inputs(), resolved)) {
    file_status const status = context_.inputs().status(file).value_or(file_status{});
    description +=
        formatted("\n{} {} {} {}", file.substr(resolved.size()), status.size, status.modified_ns, status.inode);
  }
  return short_hash(description);
}

}  // namespace gpudiff::audit
