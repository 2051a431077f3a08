#include "formats/ranks/zero_partitions.hpp"

#include <algorithm>

#include "formats/views/rearranged.hpp"

namespace gpudiff::ranks {
namespace {

/// Goes through flat parts as if they were one vector.
class flat_cursor {
 public:
  flat_cursor(std::span<flat_part const> parts, dtype type) : parts_{parts}, type_{type} {
    for (flat_part const& part : parts) {
      if (part.values.count() != 0 && (part.values.type != type || is_blocked(type))) {
        fail(errc::corrupt_file, "{}: its partition is {}, which cannot be joined with the first rank's {}", part.path,
             name_of(part.values.type), name_of(type));
      }
      remaining_ = checked_add(remaining_, part.values.count());
    }
  }

  [[nodiscard]] std::uint64_t remaining() const { return remaining_; }

  /// Places up to `count` values in a flat tensor from `corner` on.
  void take(std::uint64_t count, std::uint64_t corner, std::vector<tensor_box>& out) {
    for (count = std::min(count, remaining_); count != 0;) {
      tensor const& part = parts_.front().values;
      std::uint64_t const taken = std::min(count, part.count() - used_);
      if (taken != 0) out.push_back({{corner}, {taken}, part.where.after(bytes_of(type_, used_))});
      corner += taken;
      count -= taken;
      remaining_ -= taken;
      used_ += taken;
      if (used_ < part.count()) continue;
      parts_ = parts_.subspan(1);
      used_ = 0;
    }
  }

  void skip(std::uint64_t count) {
    std::vector<tensor_box> ignored;
    take(count, 0, ignored);
  }

 private:
  std::span<flat_part const> parts_;
  dtype type_;
  std::uint64_t used_ = 0;
  std::uint64_t remaining_ = 0;
};

tensor from_flat_pieces(zero_parameter const& parameter, dtype type, std::vector<tensor_box> pieces) {
  return {{parameter.name, type, parameter.dims},
          assembled({element_count(parameter.dims)}, traits_of(type).block_bytes, std::move(pieces))};
}

[[noreturn]] void fail_short_partition(std::string const& path, zero_parameter const& parameter,
                                       std::uint64_t lacking) {
  fail(errc::corrupt_file, "{}: its partition is too short: tensor '{}' of shape {} lacks {}", path, parameter.name,
       shape_text(parameter.dims), counted(lacking, "value"));
}

/// Parts are equal in size, but for padding that was taken off the end. So one is short if a later one is longer.
std::string const& path_of_short_part(std::vector<flat_part> const& by_rank) {
  auto const found = std::ranges::adjacent_find(
      by_rank, [](flat_part const& a, flat_part const& b) { return a.values.count() < b.values.count(); });
  return found != by_rank.end() ? found->path : by_rank.back().path;
}

}  // namespace

std::vector<tensor> cut_from_joined(std::span<zero_parameter const> parameters, std::vector<flat_part> const& by_rank) {
  dtype const type = by_rank.front().values.type;
  flat_cursor values{by_rank, type};
  std::vector<tensor> tensors;
  tensors.reserve(parameters.size());
  for (zero_parameter const& parameter : parameters) {
    std::uint64_t const count = element_count(parameter.dims);
    if (count > values.remaining())
      fail_short_partition(path_of_short_part(by_rank), parameter, count - values.remaining());
    std::vector<tensor_box> pieces;
    values.take(count, 0, pieces);
    values.skip(parameter.padding);
    tensors.push_back(from_flat_pieces(parameter, type, std::move(pieces)));
  }
  return tensors;
}

std::vector<tensor> gather_shares(std::span<zero_parameter const> parameters,
                                  std::vector<std::vector<flat_part>> const& by_rank) {
  dtype const type = by_rank.front().front().values.type;
  std::vector<flat_cursor> cursors;
  cursors.reserve(by_rank.size());
  for (std::vector<flat_part> const& parts : by_rank) cursors.emplace_back(parts, type);
  std::vector<tensor> tensors;
  tensors.reserve(parameters.size());
  for (zero_parameter const& parameter : parameters) {
    std::uint64_t const count = element_count(parameter.dims);
    std::uint64_t const share = divide_up(count, cursors.size());
    std::vector<tensor_box> pieces;
    std::uint64_t gathered = 0;
    for (std::size_t rank = 0; rank < cursors.size(); ++rank) {
      flat_cursor& values = cursors[rank];
      if (share > values.remaining())
        fail_short_partition(by_rank[rank][0].path, parameter, share - values.remaining());
      std::uint64_t const used = std::min(share, count - gathered);
      values.take(used, gathered, pieces);
      values.skip(share - used);
      gathered += used;
    }
    tensors.push_back(from_flat_pieces(parameter, type, std::move(pieces)));
  }
  for (std::size_t rank = 0; rank < cursors.size(); ++rank) {
    if (cursors[rank].remaining() == 0) continue;
    fail(errc::corrupt_file, "{}: its partition is too long: {} after tensor '{}' belong to no parameter",
         by_rank[rank][0].path, counted(cursors[rank].remaining(), "value"),
         parameters.empty() ? "" : parameters.back().name);
  }
  return tensors;
}

}  // namespace gpudiff::ranks
