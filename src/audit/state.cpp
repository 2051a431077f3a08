#include "audit/state.hpp"

#include <cerrno>
#include <cstdio>

#include "audit/runs/series_name.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/atomic_file.hpp"
#include "io/paths.hpp"
#include "io/temporary.hpp"

namespace gpudiff::audit {
namespace {

constexpr std::size_t largest_record = 2'000'000'000;
/// Says when the run's folder was made, which tells it from a later one of the same name.
constexpr char const* folder_note_name = ".run.json";
constexpr std::uint64_t folder_note_format = 1;

std::string short_hash(std::string const& text) { return hex_hash(text).substr(0, 16); }

}  // namespace

state_folder::state_folder(audit_job const& context, series const& run)
    : context_{context}, run_folder_{parent_of(run.saves[0].path)} {
  if (context.history_folder.empty()) return;
  array identity{canonical_path(context.resolve(run_folder_)), series_prefix(file_name_of(run.saves[0].path))};
  append(identity, context.settings);
  if (!run.variant.empty()) identity.emplace_back(run.variant);
  folder_ = join_path(context.history_folder, short_hash(to_json(identity)));
}

std::string state_folder::key_of(std::string const& path) const {
  if (parent_of(path) == run_folder_) return file_name_of(path);
  return formatted("{}#{}", file_name_of(path), short_hash(canonical_path(context_.resolve(parent_of(path)))));
}

std::string state_folder::file_of(std::string const& path, bool is_extra) const {
  // A name with # is never taken for a deleted checkpoint of the series.
  return join_path(folder_, key_of(path) + (is_extra ? "#extra.json" : ".json"));
}

std::vector<std::string> state_folder::recorded() const {
  std::vector<std::string> paths;
  bool const has_records = !folder_.empty() && is_folder(folder_);
  for (std::string const& file : has_records ? list_folder(folder_) : std::vector<std::string>{}) {
    if (file.starts_with('.') || !file.ends_with(".json") || contains(file, '#')) continue;
    paths.push_back(join_path(run_folder_, file.substr(0, file.rfind('.'))));
  }
  sort_naturally(paths);
  return paths;
}

std::vector<std::string> state_folder::deleted() const {
  std::vector<std::string> paths = recorded();
  std::erase_if(paths,
                [&](std::string const& path) { return context_.files->status(context_.resolve(path)).has_value(); });
  return paths;
}

std::vector<std::string> state_folder::with_deleted(std::span<save const> present) const {
  std::vector<std::string> const gone = deleted();
  // One that is later than all that are left was rolled back, and is no part of this run's history.
  std::vector<std::string> all;
  auto next = gone.begin();
  for (save const& one : present) {
    while (next != gone.end() && natural_less(*next, one.path)) all.push_back(*next++);
    all.push_back(one.path);
  }
  return all;
}

void state_folder::clear_leftovers(std::span<save const> present, bool is_extra) const {
  if (folder_.empty()) return;
  std::vector<std::string> const records =
      vector_from(present, [&](save const& one) { return file_of(one.path, is_extra); });
  remove_temporary_files(records);
}

std::optional<record> state_folder::load(std::string const& path, bool is_extra) const {
  std::string const file = file_of(path, is_extra);
  if (folder_.empty() || !status_of(file)) return std::nullopt;
  try {
    record entry = record_from(parse_json(read_whole_file(file, largest_record)));
    entry.figures.path = path;
    if (!entry.figures.step) entry.figures.step = step_in_name(file_name_of(path));
    return entry;
  } catch (error const& cause) {
    context_.warn(formatted("{}: this record of an earlier audit was ignored: {}", file, cause.what()));
    return std::nullopt;
  }
}

void state_folder::store(record const& entry, bool is_extra) const {
  if (!folder_.empty()) write_file_atomically(file_of(entry.figures.path, is_extra), to_json(to_value(entry)));
}

bool state_folder::has_record(std::string const& path) const { return status_of(file_of(path, false)).has_value(); }

void state_folder::forget(std::string const& path) const { std::remove(file_of(path, false).c_str()); }

std::string state_folder::set_aside() const {
  for (unsigned number = 1;; ++number) {
    std::string place = formatted("{}.earlier-{}", folder_, number);
    if (status_of(place)) continue;
    if (std::rename(folder_.c_str(), place.c_str()) == 0) return place;
    fail(errc::io, "{}: cannot move this history aside: {}", folder_, system_message(errno));
  }
}

std::optional<std::int64_t> state_folder::birth_of_run_folder() const {
  return birth_time_of(absolute_path(context_.resolve(run_folder_)));
}

std::optional<std::int64_t> state_folder::noted_birth() const {
  try {
    value const note = parse_json(read_whole_file(join_path(folder_, folder_note_name), 4096));
    return note["format"].if_count() == folder_note_format ? note["born"].if_integer() : std::nullopt;
  } catch (error const&) {
    return std::nullopt;
  }
}

bool state_folder::is_run_folder_another() const {
  std::optional<std::int64_t> const was = noted_birth();
  std::optional<std::int64_t> const is = birth_of_run_folder();
  return was && is && was != is;
}

void state_folder::note_run_folder() const {
  std::optional<std::int64_t> const born = folder_.empty() ? std::nullopt : birth_of_run_folder();
  if (born && born != noted_birth())
    write_file_atomically(join_path(folder_, folder_note_name),
                          to_json(object{{"format", folder_note_format}, {"born", born}}));
}

}  // namespace gpudiff::audit
