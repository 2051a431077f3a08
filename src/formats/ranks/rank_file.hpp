#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/checkpoint.hpp"
#include "formats/torch/container.hpp"

// What the readers of saves from many ranks share.
namespace gpudiff::ranks {

/// One rank's torch file, with its pickle in memory. Hold one at a time: there may be thousands.
struct rank_file {
  std::shared_ptr<input_file const> file;
  torch::container saved;

  [[nodiscard]] std::string const& path() const { return file->path(); }
};

/// Errors start with the path.
rank_file open_rank_file(store const& files, std::string const& path);

/// Takes over the file, its checksums if asked for, and the provenance of what was read from it. A notice that another
/// rank gave already is dropped.
void absorb_rank(checkpoint& whole, rank_file const& from, checkpoint const& part, std::string const& prefix,
                 open_options const& options);

/// The number that `name` has between these two, and nothing else.
std::optional<std::uint64_t> number_between(std::string_view name, std::string_view before, std::string_view after);

/// File names by rank.
using names_by_rank = std::map<std::uint64_t, std::string>;

/// Throws for the first rank below `count`, or below the highest, that has no file. `pattern` has a `*` for the rank.
void require_all_ranks(std::string const& folder, names_by_rank const& found, std::uint64_t count,
                       std::string_view pattern);

[[noreturn]] void fail_missing_rank(std::string const& folder, std::string const& rank, std::string const& name);

}  // namespace gpudiff::ranks
