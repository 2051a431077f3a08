#include "kernels/cpu/cpu_lane.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "kernels/common/combine.hpp"
#include "kernels/cpu/aligned_buffer.hpp"
#include "kernels/cpu/scalar_kernels.hpp"
#include "kernels/cpu/sort.hpp"

namespace gpudiff::kernels {
namespace {

elements as_elements(aligned_buffer& buffer) {
  return {reinterpret_cast<u8 const*>(floats_in(buffer)), dtype::f32, sizeof(float)};
}

/// Whether these are the moments and the top digits of the same F32 values, as in the first pass of their statistics.
bool go_together(segment const& first, segment const& second) {
  return first.kind == kernel::moments && !first.sizes_only && first.a.decoded_type() == dtype::f32 &&
         second.kind == kernel::histogram && !second.of_difference &&
         second.digits == digit_query{.shift = digit_bits} && first.a.offset == second.a.offset &&
         first.count == second.count;
}

class cpu_lane final : public lane {
 public:
  explicit cpu_lane(vector_kernels const& vectors) : vectors_{vectors} {}

  [[nodiscard]] std::size_t slots() const override { return 1; }

  /// A batch fits the L2 cache, so that kernels find the bytes where the read left them. The rest is for padding.
  [[nodiscard]] batch_limits limits() const override {
    return {.input_bytes = 257 << 10,
            .output_bytes = 256 << 10,
            .segments = 1024,
            .histogram_tables = std::numeric_limits<std::size_t>::max()};
  }

  batch& acquire(std::size_t /*slot*/, std::size_t input_bytes, std::size_t output_bytes) override {
    clear(batch_);
    batch_.input = input_.at_least(std::max(input_bytes, limits().input_bytes));
    batch_.output = output_.at_least(std::max(output_bytes, limits().output_bytes));
    return batch_;
  }

  void submit(std::size_t /*slot*/) override {
    for (widened& cached : widened_) cached.offset = no_offset;
    last_pair_.fill({});
    std::vector<segment> const& segments = batch_.segments;
    for (std::size_t i = 0; i < segments.size(); ++i) {
      if (i + 1 < segments.size() && go_together(segments[i], segments[i + 1])) {
        moments_with_histogram(segments[++i]);
      } else {
        batch_.partials.push_back(run(segments[i]));
      }
    }
  }

  batch const& receive(std::size_t /*slot*/) override { return batch_; }

 private:
  static constexpr u32 no_offset = ~u32{0};

  struct widened {
    aligned_buffer buffer;
    u32 offset = no_offset;
  };

  struct summed_operand {
    u32 offset = no_offset;
    u32 count = 0;
    double squares = 0;
  };

  partial run(segment const& work) {
    switch (work.kind) {
      case kernel::moments: return {.moments = moments(work)};
      case kernel::pair_sums: return {.pair = pair_sums(work)};
      case kernel::sigmoid_sum: return {.sigmoid = sigmoid_sum(work)};
      case kernel::histogram: return {.bins = histogram(work)};
      case kernel::transform: return {.loss = transform(work)};
      case kernel::survey: return survey(work);
      case kernel::combine: return {.combine = combine(work)};
      case kernel::rows: return {.rows = rows(work)};
      case kernel::sketch: return {.sketch = sketch(work)};
      case kernel::row_pieces: row_pieces(work); break;
      case kernel::sort: return {.quartiles = sort(work)};
      case kernel::brackets:
        return {.brackets =
                    vectors_.keep_bracketed(values(work.a, work.count), work.count, work.brackets,
                                            reinterpret_cast<float*>(output_of(work)), bracket_room(work.count))};
    }
    return {};
  }

  moments_partial moments(segment const& work) {
    elements const a = values(work.a, work.count);
    moments_partial result{};
    double const* squares = nullptr;
    for (summed_operand const& side : last_pair_) {
      if (side.offset == work.a.offset && side.count == work.count) squares = &side.squares;
    }
    return vectors_.moments(work, a, squares, result) ? result : scalar_moments(a, work.count);
  }

  pair_partial pair_sums(segment const& work) {
    elements const a = values(work.a, work.count);
    elements const b = values(work.b, work.count);
    pair_partial result{};
    if (!vectors_.pair_sums(work, a, b, result)) return scalar_pair_sums(work, a, b);
    if (a.type == b.type && result.non_finite == 0)
      last_pair_ = {{{work.a.offset, work.count, result.sum_aa}, {work.b.offset, work.count, result.sum_bb}}};
    return result;
  }

  void row_pieces(segment const& work) {
    elements const a = values(work.a, work.count);
    elements const b = values(work.b, work.count);
    auto* const out = reinterpret_cast<piece_sums*>(output_of(work));
    if (!vectors_.row_pieces(work, a, b, out)) scalar_row_pieces(work, a, b, out);
  }

  rows_partial rows(segment const& work) {
    elements const a = values(work.a, work.count);
    elements const b = values(work.b, work.count);
    auto* const out = reinterpret_cast<row_sums*>(output_of(work));
    rows_partial result{};
    return vectors_.rows(work, a, b, out, result) ? result : scalar_rows(work, a, b, out);
  }

  quartile_partial sort(segment const& work) {
    elements const a = patterns(work.a, work.count);
    quartile_partial result{};
    if (!work.quartiles_only || !vectors_.small_quartiles(a, work.count, result))
      sort_patterns(a, work.count, output_of(work));
    return result;
  }

  sketch_partial sketch(segment const& work) {
    elements const a = values(work.a, work.count);
    auto* const out = reinterpret_cast<double*>(output_of(work));
    sketch_partial result{};
    return vectors_.sketch(work, a, out, result) ? result : scalar_sketch(work, a, out);
  }

  sigmoid_partial sigmoid_sum(segment const& work) {
    elements const a = values(work.a, work.count);
    sigmoid_partial result{};
    return vectors_.sigmoid_sum(a, work.count, result) ? result : scalar_sigmoid_sum(a, work.count);
  }

  loss_partial transform(segment const& work) {
    elements const a = values(work.a, work.count);
    elements const b = work.op == transform_op::cast ? a : values(work.b, work.count);
    return vectors_.convert(work, a, b, output_of(work));
  }

  elements differences(segment const& work) {
    elements const a = values(work.a, work.count);
    auto* const out = reinterpret_cast<u8*>(floats_in(computed_));
    vectors_.convert({.op = transform_op::subtract, .count = work.count}, a, values(work.b, work.count), out);
    return {out, dtype::f32, sizeof(float)};
  }

  partial survey(segment const& work) {
    if (work.filter.kind == thinning::by_magnitude) {
      auto const* const floats = reinterpret_cast<float const*>(differences(work).data);
      return {.ties = vectors_.count_ties(floats, work.count, work.filter.threshold)};
    }
    elements const a = values(work.a, work.count);
    return {.survey = vectors_.survey(work, a, values(work.b, work.count))};
  }

  combine_partial combine(segment const& work) {
    auto const& tile = *reinterpret_cast<combine_tile const*>(stored(work.a).data);
    if (decoded_terms_.size() < tile.inputs) decoded_terms_.resize(tile.inputs);
    terms_.clear();
    for (u32 input = 0; input < tile.inputs; ++input) {
      operand const& source = tile.term(input).source;
      terms_.push_back(vectors_.needs_decoding(source) ? decode(source, work.count, decoded_terms_[input])
                                                       : stored(source));
    }
    if (!vectors_.combine(tile, terms_.data(), work.count, work.out.type, floats_in(computed_)))
      return scalar_combine(work, tile, terms_.data(), output_of(work));
    return {vectors_.convert({.count = work.count, .out = work.out}, as_elements(computed_), as_elements(computed_),
                             output_of(work)),
            0};
  }

  bins_partial histogram(segment const& work) {
    u32* const bins = bins_of(work);
    elements const a = work.of_difference ? differences(work) : patterns(work.a, work.count);
    if (!vectors_.count_digits(a, work.count, work.digits, bins)) scalar_count_digits(a, work.count, work.digits, bins);
    return counts_if_last(work, a);
  }

  void moments_with_histogram(segment const& work) {
    elements const a = patterns(work.a, work.count);
    moments_partial result{};
    if (!vectors_.counting_moments(a, work.count, bins_of(work), result)) result = scalar_moments(a, work.count);
    batch_.partials.push_back({.moments = result});
    batch_.partials.push_back({.bins = counts_if_last(work, a)});
  }

  /// The bins stay live for a whole run: sweeping them costs as much as counting a tile.
  u32* bins_of(segment const& work) {
    if (bins_of_run_.size() <= work.run) bins_of_run_.resize(work.run + 1);
    std::vector<u32>& bins = bins_of_run_[work.run];
    bins.resize(std::max(bins.size(), std::size_t{work.digits.tables()} * table_bins));
    return bins.data();
  }

  bins_partial counts_if_last(segment const& work, elements a) {
    auto const begin = static_cast<u32>(batch_.bins.size());
    if (work.ends_run)
      vectors_.drain_bins({bins_of(work), a.width == 1 ? 256 : work.digits.tables() * table_bins}, batch_.bins);
    return {begin, static_cast<u32>(batch_.bins.size())};
  }

  [[nodiscard]] u8* output_of(segment const& work) const {
    return reinterpret_cast<u8*>(batch_.output.data()) + work.out.offset;
  }

  [[nodiscard]] elements stored(operand const& source) const {
    return {reinterpret_cast<u8 const*>(batch_.input.data()) + source.offset, source.type, source.block_bytes};
  }

  elements patterns(operand const& source, u32 count) { return source.blocked ? widen(source, count) : stored(source); }

  /// In a type that the vector kernels read, if one holds the values exactly.
  elements values(operand const& source, u32 count) {
    return vectors_.needs_decoding(source) ? widen(source, count) : stored(source);
  }

  /// Keeps the last two operands, since several kernels usually follow each other on the same tiles.
  elements widen(operand const& source, u32 count) {
    if (widened_[0].offset != source.offset) std::swap(widened_[0], widened_[1]);
    widened& target = widened_[0];
    if (std::exchange(target.offset, source.offset) != source.offset) return decode(source, count, target.buffer);
    return as_elements(target.buffer);
  }

  elements decode(operand const& source, u32 count, aligned_buffer& target) const {
    return vectors_.decode(source, stored(source).data, count, floats_in(target));
  }

  vector_kernels vectors_;
  batch batch_;
  aligned_buffer input_;
  aligned_buffer output_;
  std::array<widened, 2> widened_;
  std::array<summed_operand, 2> last_pair_;
  aligned_buffer computed_;
  std::vector<aligned_buffer> decoded_terms_;
  std::vector<elements> terms_;
  std::vector<std::vector<u32>> bins_of_run_;
};

}  // namespace

std::unique_ptr<lane> open_cpu_lane(vector_kernels const& vectors) { return std::make_unique<cpu_lane>(vectors); }

}  // namespace gpudiff::kernels
