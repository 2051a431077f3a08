#include "formats/memory/lent.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "formats/views/rearranged.hpp"

namespace gpudiff {
namespace {

/// None if it has too many axes.
std::optional<memory_view> view_of_array(lent_array const& given) {
  std::vector<memory_view::axis> const axes = joined_axes(given.dims, given.steps);
  if (axes.size() > memory_view::most_axes) return std::nullopt;
  memory_view view{given.address, given.card, static_cast<std::uint16_t>(given.element_bytes),
                   static_cast<std::uint16_t>(axes.size())};
  std::ranges::copy(axes, std::begin(view.axes));
  if (view.rank == 1 && view.axes[0].step == view.element_bytes) view.rank = 0;
  return view;
}

std::byte const* host_bytes_at(std::uint64_t address) {
  return reinterpret_cast<std::byte const*>(address);  // NOLINT(performance-no-int-to-ptr): the caller gave a number.
}

void gather_on_host(memory_view const& view, std::uint64_t offset, byte_span out) {
  while (!out.empty()) {
    std::uint64_t const inside = offset % view.element_bytes;
    std::size_t const bytes = std::min<std::uint64_t>(view.element_bytes - inside, out.size());
    std::memcpy(out.data(), host_bytes_at(view.address_of(offset / view.element_bytes) + inside), bytes);
    offset += bytes;
    out = out.subspan(bytes);
  }
}

class lent_source final : public source {
 public:
  lent_source(memory_view const& view, std::uint64_t bytes, card_reader read)
      : view_{view}, bytes_{bytes}, read_{std::move(read)} {}

  [[nodiscard]] std::string origin() const override { return "memory"; }
  [[nodiscard]] memory_view const* resident() const override {
    return view_.card != memory_view::on_host ? &view_ : nullptr;
  }

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t /*bytes*/) const override {
    return read_from(offset, [this](std::uint64_t at, byte_span out) {
      if (at > bytes_ || out.size() > bytes_ - at) fail(errc::corrupt_file, "read past the end of the data");
      read_(view_, at, out);
    });
  }

  [[nodiscard]] std::shared_ptr<source const> strided_view(std::uint64_t offset, std::uint32_t element_bytes,
                                                           shape const& dims, shape const& strides) const override {
    if (view_.rank != 0) return nullptr;
    auto const view = view_of_array(
        {view_.address + offset, view_.card, element_bytes, dims, steps_in_bytes(strides, element_bytes)});
    return view ? std::make_shared<lent_source>(*view, element_count(dims) * element_bytes, read_) : nullptr;
  }

 private:
  memory_view view_;
  std::uint64_t bytes_;
  card_reader read_;
};

}  // namespace

location lent(lent_array const& given, card_reader from_card) {
  std::uint64_t const bytes = checked_multiply(element_count(given.dims), given.element_bytes);
  if (bytes == 0) return in_memory({});
  bool const is_on_host = given.card == memory_view::on_host;
  // The gathering of files reads in blocks, which suits a cache too.
  if (is_on_host && std::ranges::all_of(
                        given.steps, [&](std::int64_t step) { return step >= 0 && step % given.element_bytes == 0; })) {
    shape const strides =
        vector_from<std::uint64_t>(given.steps, [&](std::int64_t step) { return step / given.element_bytes; });
    location const storage =
        borrowed({host_bytes_at(given.address), span_of_view(given.dims, strides) * given.element_bytes});
    return strided(storage, given.element_bytes, given.dims, strides);
  }
  std::optional<memory_view> const view = view_of_array(given);
  if (!view) fail(errc::unsupported, "it is strided in over {} axes; make it contiguous", memory_view::most_axes);
  return {std::make_shared<lent_source>(*view, bytes, is_on_host ? gather_on_host : std::move(from_card))};
}

}  // namespace gpudiff
