#include "audit/file_state.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <map>

#include "core/version.hpp"
#include "formats/checkpoint_files.hpp"
#include "io/file_changes.hpp"
#include "io/paths.hpp"

namespace gpudiff::audit {

std::optional<std::string> mark_beside(store const& files, std::string const& path) {
  if (is_remote(path)) return std::nullopt;
  std::string_view const stem{path.data(), path.find_last_not_of('/') + 1};
  std::string const mark = formatted(
      "{}-unfinished", stem.ends_with(".ckpt") || stem.ends_with(".nemo") ? stem.substr(0, stem.rfind('.')) : stem);
  return files.status(mark) ? std::optional{mark} : std::nullopt;
}

file_state state_of_files(audit_job const& context, save const& source) {
  store const& files = *context.files;
  std::string const path = context.resolve(source.path);
  std::optional<file_status> const own = files.status(path);
  file_state state{.stamp = version(), .exists = own.has_value()};
  std::optional<std::int64_t> newest;
  auto const add = [&](std::string const& file, std::string const& name) {
    file_status const status = files.status(file).value_or(file_status{});
    wait_until_changes_show(status);
    state.stamp += formatted("\n{} {} {}", name, status.stamp(),
                             status.is_regular ? files.proof(file, status, !context.history_folder.empty()) : "");
    state.bytes += status.size;
    newest = std::max(newest.value_or(status.modified_ns), status.modified_ns);
  };
  for (std::string const& file : files_under(files, path)) add(file, file.substr(path.size()));
  for (std::string const& companion : source.companions) add(context.resolve(companion), "+");
  if (auto const mark = mark_beside(files, path)) add(*mark, "unfinished");
  state.stamp = hex_hash(state.stamp).substr(0, 16);
  std::chrono::nanoseconds const modified{newest.value_or(own.value_or(file_status{}).modified_ns)};
  state.age_seconds =
      std::chrono::duration<double>{std::chrono::system_clock::now().time_since_epoch() - modified}.count();
  return state;
}

std::optional<double> seconds_in(std::string const& duration) {
  std::map<std::string_view, double> const units{{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
  char* end = nullptr;
  double const count = std::strtod(duration.c_str(), &end);
  auto const unit = units.find(end);
  if (end == duration.c_str() || unit == units.end() || !std::isfinite(count) || count <= 0) return std::nullopt;
  return count * unit->second;
}

}  // namespace gpudiff::audit
