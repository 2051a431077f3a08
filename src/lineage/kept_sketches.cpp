#include "lineage/kept_sketches.hpp"

#include <algorithm>

#include "core/json.hpp"
#include "io/atomic_file.hpp"
#include "io/paths.hpp"
#include "io/temporary.hpp"

namespace gpudiff::lineage {

kept_sketches::kept_sketches(std::string folder, value const& settings, std::shared_ptr<store const> files,
                             std::function<void(std::string)> warn)
    : folder_{std::move(folder)}, settings_{to_json(settings)}, files_{std::move(files)}, warn_{std::move(warn)} {}

std::string kept_sketches::file_for(std::string const& path) const {
  return join_path(folder_, hex_hash(canonical_path(path) + '\0' + settings_) + ".sketches");
}

std::optional<sketched_model> kept_sketches::recall(std::string const& path) const {
  constexpr std::size_t largest = 2'000'000'000;
  std::string const file = file_for(path);
  if (!status_of(file)) return std::nullopt;
  stored_sketches found;
  try {
    found = decode_sketches(read_whole_file(file, largest));
  } catch (error const& cause) {
    warn_(formatted("{}: these sketches of {} were ignored: {}", file, path, cause.what()));
    return std::nullopt;
  }
  bool const still_hold = std::ranges::all_of(found.evidence, [&](observation const& seen) {
    return (seen.asked != question::content || !seen.proof.empty()) && observe_again(files_, seen, true) == seen;
  });
  return still_hold ? std::optional{std::move(found.model)} : std::nullopt;
}

void kept_sketches::keep(std::string const& path, sketched_model const& model, std::vector<observation> evidence,
                         file_readers const& readers) const {
  // So that a run from another folder finds them, and one after a link to the model has moved on.
  for (observation& seen : evidence) {
    if (is_remote(seen.path)) continue;
    seen.path = holds(path, seen.path) && path != seen.path
                    ? join_path(canonical_path(path), seen.path.substr(join_path(path, "").size()))
                    : absolute_path(seen.path);
  }
  std::vector const target{file_for(path)};
  remove_temporary_files(target);
  atomic_file file{target[0]};
  file.limit_access(readers);
  file.append(encode_sketches(model, evidence));
  file.commit();
}

}  // namespace gpudiff::lineage
