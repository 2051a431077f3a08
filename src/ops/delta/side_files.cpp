#include "ops/delta/side_files.hpp"

#include "core/utf8.hpp"
#include "formats/delta_keys.hpp"
#include "formats/exact_delta/codec.hpp"
#include "formats/exact_delta/read.hpp"

namespace gpudiff {

std::vector<exact::indexed_file> index_side_files(op_context& context, model const& base, model const& tuned) {
  constexpr std::uint64_t most_bytes = 64'000'000;
  companions const wanted = companions_of(context, tuned);
  if (!wanted.has_config()) return {};
  // The files of a base that is in memory need not be those of the save that the delta is applied to.
  companions const at_hand = base.stored->format == file_format::memory ? companions{} : companions_of(context, base);
  std::vector<exact::indexed_file> indexed;
  std::uint64_t stored = 0;
  for (side_file const& file : wanted.files) {
    exact::indexed_file entry{file.name, file.digest(), {}, file.readers};
    side_file const* const twin = find_side_file(at_hand.files, file.name);
    bool const is_new = twin == nullptr || twin->bytes != file.bytes || twin->digest() != entry.hash;
    if (!is_utf8(file.name) || (is_new && stored + file.bytes > most_bytes)) {
      report_lost_file(context, file.name,
                       formatted("{}: the delta cannot hold {}, and apply will not restore it", tuned.path, file.name));
      continue;
    }
    if (is_new) entry.packed = exact::pack_text(file.content());
    stored += is_new ? file.bytes : 0;
    indexed.push_back(std::move(entry));
  }
  return indexed;
}

std::optional<companions> restore_side_files(op_context& context, model const& base, model const& delta) {
  if (!delta_keys::is_exact_delta(*delta.index)) {
    companions own = companions_of(context, delta);
    return own.has_config() ? std::optional{std::move(own)} : std::nullopt;
  }
  std::vector<exact::recorded_file> recorded =
      with_context(delta.path, [&] { return exact::read_side_files(*delta.index); });
  if (recorded.empty()) return std::nullopt;
  companions const at_hand = companions_of(context, base);
  companions restored{.are_verbatim = true};
  for (exact::recorded_file& file : recorded) {
    side_file const* const twin = find_side_file(at_hand.files, file.name);
    if (file.content) {
      restored.files.push_back(side_file_of(file.name, std::move(*file.content),
                                            {file.mode, delta.index->files.at(0)->status().readers.group}));
    } else if (twin == nullptr) {
      report_lost_file(
          context, file.name,
          formatted("{}: the delta expects {} beside it, so the output lacks that file", base.path, file.name));
      restored.not_copied.push_back(file.name);
    } else {
      if (twin->digest() != file.hash)
        report_lost_file(
            context, file.name,
            formatted("{}: its {} has changed since the delta was made, and can only be copied as it is now", base.path,
                      file.name));
      restored.files.push_back(*twin);
    }
  }
  return restored;
}

}  // namespace gpudiff
