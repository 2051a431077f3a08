#include "formats/ranks/readers.hpp"

#include <algorithm>

#include "formats/containers.hpp"
#include "formats/ranks/rank_file.hpp"
#include "formats/torch/read.hpp"
#include "formats/training_state.hpp"
#include "formats/unread.hpp"
#include "io/paths.hpp"

namespace gpudiff::ranks {
namespace {

/// A name, cut around the number that follows a word.
struct numbered_name {
  std::string before, after;
  std::uint64_t number;
};

std::optional<numbered_name> number_after(std::string const& name, std::string_view word) {
  std::size_t first = name.rfind(word);
  if (first == std::string::npos) return std::nullopt;
  first += word.size();
  if (name[first] == '_' || name[first] == '-') ++first;
  std::size_t const end = std::min(name.find_first_not_of("0123456789", first), name.size());
  std::string const before = name.substr(0, first);
  std::string const after = name.substr(end);
  std::optional<std::uint64_t> const number = number_between(name, before, after);
  return number ? std::optional{numbered_name{before, after, *number}} : std::nullopt;
}

/// As in verl's `world_size_8_rank_3` and in `rank3-of-8`. Zero if the name does not say.
std::uint64_t ranks_in_name(std::string const& name, numbered_name const& rank) {
  std::optional<numbered_name> count = number_after(name, "world_size");
  if (!count && rank.after.starts_with("-of-")) count = number_after(rank.after, "-of");
  return count ? count->number : 0;
}

/// By their start alone, since a large tensor on each of many ranks would make opening slow.
bool look_alike(tensor const& a, tensor const& b) {
  std::uint64_t const bytes = std::min<std::uint64_t>(a.bytes(), 1 << 16);
  return a.type == b.type && a.dims == b.dims && (bytes == 0 || a.where.read(0, bytes) == b.where.read(0, bytes));
}

class rank_joiner {
 public:
  rank_joiner(std::string folder, open_options const& options) : folder_{std::move(folder)}, options_{options} {
    whole_.format = file_format::torch;
  }

  void add(std::string const& name) {
    rank_file const file = open_rank_file(*options_.files, join_path(folder_, name));
    with_context(file.path(), [&] {
      torch::rank_contents contents = torch::read_rank(file.saved, file.path(), options_.root);
      if (plain_.empty()) whole_.metadata = contents.index.metadata;
      absorb_rank(whole_, file, contents.index, "", options_);
      plain_.push_back(std::move(contents.index.tensors));
      for (torch::distributed_tensor& entry : contents.distributed) add_pieces(std::move(entry));
    });
  }

  /// How many ranks the tensors that have a gap were spread over.
  [[nodiscard]] std::uint64_t ranks_needed() const {
    std::uint64_t needed = 0;
    for (auto const& [name, entry] : distributed_) {
      std::map<shape, std::uint64_t> distinct;
      for (tensor_box const& piece : entry.pieces) distinct[piece.corner] = element_count(piece.dims);
      std::uint64_t held = 0;
      for (auto const& [corner, count] : distinct) held += count;
      if (held < entry.count()) needed = std::max(needed, entry.ranks);
    }
    return needed;
  }

  checkpoint finish() {
    if (distributed_.empty() && plain_.size() > 1) {
      for (std::size_t rank = 0; rank < plain_.size(); ++rank)
        append_tensors(whole_, std::move(plain_[rank]), formatted("rank_{}.", rank));
    } else {
      add_replicated();
    }
    with_context(whole_.files[0]->path(), [&] {
      for (auto& [name, entry] : distributed_) whole_.tensors.push_back(torch::join_pieces(std::move(entry)));
      sort_tensors(whole_);
    });
    return std::move(whole_);
  }

 private:
  void add_pieces(torch::distributed_tensor entry) {
    auto const [place, is_new] = distributed_.try_emplace(entry.name, entry);
    if (is_new) return;
    torch::distributed_tensor& known = place->second;
    if (known.type != entry.type || known.dims != entry.dims) {
      fail(errc::corrupt_file, "tensor '{}' is {} {} here, but {} {} on an earlier rank", entry.name,
           name_of(entry.type), shape_text(entry.dims), name_of(known.type), shape_text(known.dims));
    }
    known.pieces.insert(known.pieces.end(), entry.pieces.begin(), entry.pieces.end());
  }

  /// Every rank has a copy of what is not distributed, such as a buffer. The first stands for them.
  void add_replicated() {
    std::map<std::string_view, tensor const*> first_copies;
    std::vector<unread_part> differing;
    for (std::size_t rank = 0; rank < plain_.size(); ++rank) {
      for (tensor const& entry : plain_[rank]) {
        auto const [first, is_new] = first_copies.try_emplace(entry.name, &entry);
        std::string const prefix = is_new ? "" : formatted("rank_{}.", rank);
        if (is_new || options_.root == ".") {
          append_tensors(whole_, {entry}, prefix);
          continue;
        }
        whole_.has_other_parts = true;
        if (!look_alike(*first->second, entry))
          differing.push_back({prefix + entry.name, !is_optimizer_state(entry.name) && !is_bookkeeping(entry.name)});
      }
    }
    report_unread(whole_, folder_.empty() ? "." : folder_, differing,
                  "the first rank's copy was read and is different; `--root .` reads them all");
  }

  std::string folder_;
  open_options const& options_;
  checkpoint whole_;
  std::vector<std::vector<tensor>> plain_;  ///< by rank
  std::map<std::string, torch::distributed_tensor> distributed_;
};

}  // namespace

bool has_rank_in_name(std::string const& name) {
  return format_named(name) == file_format::torch && number_after(name, "rank");
}

bool are_files_of_ranks(std::vector<std::string> const& names) {
  if (names.empty() || !has_rank_in_name(names[0])) return false;
  numbered_name const first = number_after(names[0], "rank").value_or(numbered_name{});
  bool const is_one_family = std::ranges::all_of(
      names, [&](std::string const& name) { return number_between(name, first.before, first.after).has_value(); });
  // lora_rank8.pt and lora_rank16.pt are two models.
  return is_one_family && (ranks_in_name(names[0], first) != 0 || (names.size() > 1 && first.number <= 1));
}

checkpoint read_per_rank(std::string const& path, open_options const& options) {
  std::string const folder = parent_of(path);
  numbered_name const own = number_after(file_name_of(path), "rank").value_or(numbered_name{});
  names_by_rank found;
  for (std::string const& name : options.files->list(folder.empty() ? "." : folder)) {
    if (auto const rank = number_between(name, own.before, own.after)) found[*rank] = name;
  }
  std::string const pattern = own.before + "*" + own.after;
  require_all_ranks(folder, found, std::max<std::uint64_t>(1, ranks_in_name(file_name_of(path), own)), pattern);
  rank_joiner joiner{folder, options};
  for (auto const& [rank, name] : found) joiner.add(name);
  require_all_ranks(folder, found, joiner.ranks_needed(), pattern);
  return joiner.finish();
}

}  // namespace gpudiff::ranks
