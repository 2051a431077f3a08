#include "io/folder_record.hpp"

#include <map>

#include "core/error.hpp"
#include "core/json.hpp"
#include "io/file_changes.hpp"
#include "io/local_store.hpp"
#include "io/paths.hpp"

namespace gpudiff {
namespace {

/// Format 2 adds `digests` to format 1.
constexpr std::uint64_t record_format = 2;
/// Reading larger files back would slow every write. Their change time has to do, where there is one.
constexpr std::uint64_t largest_digested_file = 64 << 20;

std::string digest_at(std::string const& path, std::atomic<bool> const* stop = nullptr) {
  return digest_of_file(*with_context(path, [&] { return local_store()->open(path); }), stop);
}

class folder_record {
 public:
  explicit folder_record(std::string folder) : folder_{std::move(folder)} {
    constexpr std::size_t largest = 100'000'000;
    std::string const path = join_path(folder_, folder_record_name);
    own_ = status_of(path).value_or(file_status{});
    try {
      value const stored = own_.is_regular ? with_bytes_restored(parse_json(read_whole_file(path, largest))) : value{};
      format_ = stored["format"].if_count().value_or(0);
      if (format_ < 1 || format_ > record_format) return;
      for (member const& entry : stored["files"].members()) files_[entry.key].size = entry.content.if_count();
      for (member const& entry : stored["digests"].members()) files_[entry.key].digest = entry.content.text();
    } catch (error const&) {
      // Then nothing in the folder is known.
    }
  }

  [[nodiscard]] bool describes(std::string const& name) const {
    std::string const path = join_path(folder_, name);
    auto const known = files_.find(name);
    std::optional<file_status> const now = own_status_of(path);
    if (known == files_.end() || !now || !now->is_regular || now->size != known->second.size) return false;
    if (!known->second.digest.empty()) return digest_at(path) == known->second.digest;
    // A sub-folder that is moved in changes, and its files do not.
    std::int64_t changed = std::max(now->changed_ns, now->modified_ns);
    for (std::string above = parent_of(name); !above.empty(); above = parent_of(above))
      changed = std::max(changed, status_of(join_path(folder_, above)).value_or(*now).changed_ns);
    if (format_ == 1) return now->modified_ns <= own_.modified_ns && changed <= own_.changed_ns;
    return changed <= own_.modified_ns && keeps_change_times(path, *now);
  }

 private:
  struct recorded_file {
    std::optional<std::uint64_t> size;
    std::string digest;
  };

  std::string folder_;
  file_status own_;
  std::uint64_t format_ = 0;
  std::map<std::string, recorded_file> files_;
};

}  // namespace

std::string record_of_folder(std::string const& folder, std::atomic<bool> const& stop) {
  object sizes;
  object digests;
  for (std::string const& name : files_below(folder)) {
    std::string const path = join_path(folder, name);
    file_status const status = status_of(path).value_or(file_status{});
    sizes.add(name, status.size);
    if (status.size <= largest_digested_file || !keeps_change_times(path, status))
      digests.add(name, digest_at(path, &stop));
  }
  return to_indented_json(with_bytes_escaped(
      object{{"format", record_format}, {"files", std::move(sizes)}, {"digests", std::move(digests)}}));
}

std::optional<std::string> foreign_file_in(std::string const& folder) {
  folder_record const record{folder};
  for (std::string const& name : files_below(folder)) {
    if (name != folder_record_name && !record.describes(name)) return name;
  }
  return std::nullopt;
}

}  // namespace gpudiff
