#include "formats/ranks/rank_file.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "formats/identify.hpp"

namespace gpudiff::ranks {

rank_file open_rank_file(store const& files, std::string const& path) {
  return with_context(path, [&] {
    std::shared_ptr<input_file const> const file = files.open(path);
    location const bytes = whole_file(file);
    file_kind const kind = identify(bytes.read(0, std::min<std::uint64_t>(file->size(), identifying_bytes)));
    if (kind == file_kind::torch_zip) return rank_file{file, torch::open_zip_container(bytes, file->size())};
    if (file->size() < 9) fail(errc::corrupt_file, "truncated: {} bytes are too few for a torch file", file->size());
    if (kind != file_kind::torch_legacy) fail(errc::unsupported, "a rank's file must be one that torch.save wrote");
    rank_file legacy{file, torch::open_legacy_container(bytes, file->size())};
    if (legacy.saved.missing_bytes != 0) fail_truncated(file->size(), file->size() + legacy.saved.missing_bytes, {});
    return legacy;
  });
}

void absorb_rank(checkpoint& whole, rank_file const& from, checkpoint const& part, std::string const& prefix,
                 open_options const& options) {
  checkpoint provenance;
  provenance.files = {from.file};
  provenance.foreign_globals = part.foreign_globals;
  provenance.trainer_numbers = part.trainer_numbers;
  provenance.unread = part.unread;
  for (notice const& found : part.notices) {
    if (std::ranges::count(whole.notices, found.text, &notice::text) == 0) provenance.notices.push_back(found);
  }
  if (options.list_checksums) provenance.checksums = with_context(from.path(), from.saved.list_checksums);
  absorb_provenance(whole, provenance, prefix);
  whole.has_other_parts = whole.has_other_parts || part.has_other_parts;
}

std::optional<std::uint64_t> number_between(std::string_view name, std::string_view before, std::string_view after) {
  constexpr std::size_t most_digits = 9;
  if (name.size() <= before.size() + after.size() || !name.starts_with(before) || !name.ends_with(after))
    return std::nullopt;
  std::string const number{name.substr(before.size(), name.size() - before.size() - after.size())};
  return is_number(number) && number.size() <= most_digits ? std::optional{std::stoull(number)} : std::nullopt;
}

void require_all_ranks(std::string const& folder, names_by_rank const& found, std::uint64_t count,
                       std::string_view pattern) {
  std::uint64_t rank = 0;
  while (found.contains(rank)) ++rank;
  if (rank < count || rank < found.size())
    fail_missing_rank(folder, std::to_string(rank), replace_all(pattern, "*", std::to_string(rank)));
}

void fail_missing_rank(std::string const& folder, std::string const& rank, std::string const& name) {
  fail(errc::corrupt_file, "{}: rank {} is missing: there is no {}; copy it from the node that saved it",
       folder.empty() ? "." : folder, rank, name);
}

}  // namespace gpudiff::ranks
