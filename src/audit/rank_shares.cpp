#include "audit/audit_input.hpp"

#include <set>

#include "audit/runs/series_name.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/checkpoint_files.hpp"
#include "formats/training_state.hpp"
#include "io/paths.hpp"

namespace gpudiff::audit {
namespace {

/// The end of a rank's path, the same at every step. Empty for any other file.
std::string name_of_share(std::string const& path) {
  std::string name = file_name_of(path);
  if (is_training_state_file(name) && !is_optimizer_file(name)) return {};
  std::string const folder = file_name_of(parent_of(path));
  if (glob_matches("*rank*[0-9]", folder) && !names_a_step(folder)) return join_path(folder, name);
  if (!any_glob_matches({"*rank*[0-9]*", "__[0-9]*.distcp", "consolidated.[0-9]*"}, name)) return {};
  if (names_a_step(name)) name = without_step(name);
  return folder.starts_with("optim") ? join_path(folder, name) : name;
}

}  // namespace

std::map<std::string, rank_share> shares_of_ranks(audit_input const& subject) {
  // By path. A file may have been opened twice, under two roots.
  std::map<std::string, std::map<std::string, std::uint64_t>> contents;
  std::map<std::string, std::string> names;
  auto const is_share = [&](std::string const& path) {
    auto const [known, is_new] = names.try_emplace(path);
    if (is_new) known->second = name_of_share(path);
    return !known->second.empty();
  };
  for (auto const& index : subject.indexes) {
    for (checksummed_bytes const& stored : index->checksums) {
      std::string const& path = stored.where.data->origin();
      if (contains(stored.name, "data/") && is_share(path))
        contents[path][formatted("{} {}", stored.name.substr(stored.name.rfind('/')), stored.crc)] = stored.bytes;
    }
  }
  std::set<std::string> checksummed;
  for (auto const& [path, content] : contents) checksummed.insert(path);
  for (std::size_t i = 0; i < subject.weights.size(); ++i) {
    std::string const& path = subject.weights[i]->where.data->origin();
    tensor_figures const& t = subject.figures.tensors[i];
    if (is_share(path) && !checksummed.contains(path))
      contents[path][formatted("{} {} {} {:.9g}", t.name, t.min, t.max, t.rms)] = t.count();
  }
  std::map<std::string, rank_share> shares;
  for (auto const& [path, content] : contents) {
    rank_share& share = shares[names[path]];
    for (auto const& [text, bytes] : content) {
      share.fingerprint += text + "\n";
      share.bytes += bytes;
    }
    share.fingerprint = hex_hash(share.fingerprint).substr(0, 16);
  }
  return shares;
}

}  // namespace gpudiff::audit
