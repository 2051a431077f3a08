#include "engine/scan/tile_recipe.hpp"

#include <algorithm>

namespace gpudiff {
namespace {

bool has_same_settings(kernels::segment const& a, kernels::segment const& b) {
  return a.kind == b.kind && a.op == b.op && a.sizes_only == b.sizes_only && a.of_difference == b.of_difference &&
         a.out.type == b.out.type && a.allowed == b.allowed && a.digits == b.digits && a.scale == b.scale;
}

kernels::operand place_combination(kernels::batch& batch, request const& asked,
                                   std::span<kernels::operand const> operands, std::uint64_t tile) {
  combination const& combined = *asked.item().output.value().combined;
  std::vector<kernels::combine_term> terms;
  terms.reserve(combined.inputs.size());
  for (weighted_input const& input : combined.inputs)
    terms.push_back({operands[asked.place(terms.size())], input.filter.of_tile(tile), input.weight});
  return kernels::add_combine_tile(batch, combined.rule, terms);
}

}  // namespace

void tile_recipe::prepare(scan_plan const& plan, std::size_t item) {
  segments_.clear();
  places_.clear();
  uses_.clear();
  needs_bytes_.assign(plan.items[item].inputs.size(), false);
  input_bytes_ = 0;
  histogram_tables_ = 0;
  histogram_runs_ = 0;
  is_counted_.assign(needs_bytes_.size(), false);
  for (rider const& other : plan.items[item].riders) {
    scan_item const& theirs = other.plan->items[other.item];
    bool const is_half = theirs.inputs[0]->type == dtype::bf16 || theirs.inputs[0]->type == dtype::f16;
    if (is_half && theirs.wanted.histogram && !theirs.wanted.of_difference && theirs.digits == kernels::digit_query{})
      is_counted_[other.places[0]] = true;
  }
  for (std::uint32_t number = 0; number < requests_of(plan.items[item]); ++number)
    add_request({plan, item, number}, number);
}

void tile_recipe::add_request(request const& asked, std::uint32_t number) {
  using kernels::kernel;
  scan_item const& item = asked.item();
  measures const& wanted = item.wanted;
  auto const last = static_cast<std::uint32_t>(item.inputs.size() - 1);
  auto const add = [&](kernels::segment const& work, std::uint32_t a, std::uint32_t b) {
    bool const is_own = work.kind == kernel::survey || work.kind == kernel::combine;
    uses_.push_back(
        {find_or_add(work, {asked.place(a), asked.place(b), is_own ? std::optional{asked} : std::nullopt}), number, a});
  };
  for (std::uint32_t i = 0; i <= last; ++i) {
    if (wanted.digest || wanted.checksum || asked.plan().frames) needs_bytes_[asked.place(i)] = true;
    // Before the sizes, for which the CPU then has the squares.
    if (wanted.pair_sums && i < last) add({.kind = kernel::pair_sums, .allowed = asked.plan().allowed}, i, i + 1);
    if (wanted.moments || wanted.sizes) add({.kind = kernel::moments, .sizes_only = !wanted.moments}, i, i);
    if (wanted.sigmoid_sum) {
      add({.kind = is_counted_[asked.place(i)] ? kernel::histogram : kernel::sigmoid_sum}, i, i);
      uses_.back().gives_sigmoid_sum = is_counted_[asked.place(i)];
    }
  }
  if (wanted.histogram)
    add({.kind = kernel::histogram, .of_difference = wanted.of_difference, .digits = item.digits}, 0,
        wanted.of_difference ? 1 : 0);
  if (wanted.survey) add({.kind = kernel::survey}, 0, 1);
  if (wanted.sorted) add({.kind = kernel::sort, .out = {.type = kernels::pattern_type(item.inputs[0]->type)}}, 0, 0);
  if (item.output && item.output->combined != nullptr) {
    add({.kind = kernel::combine, .out = {.type = item.output->type}}, 0, 0);
    input_bytes_ += kernels::combine_tile_bytes(item.inputs.size());
  } else if (item.output && !item.copies()) {
    add({.kind = kernel::transform,
         .op = item.output->op,
         .out = {.type = item.output->type},
         .scale = item.output->scale},
        0, std::min(1U, last));
  }
}

std::uint32_t tile_recipe::find_or_add(kernels::segment work, operand_places places) {
  std::uint32_t index = 0;
  for (; index < segments_.size(); ++index) {
    if (!places.asked && places_[index].a == places.a && places_[index].b == places.b &&
        has_same_settings(segments_[index], work))
      return index;
  }
  if (work.kind == kernels::kernel::histogram) {
    work.run = histogram_runs_++;
    histogram_tables_ += work.digits.tables();
  }
  segments_.push_back(work);
  places_.push_back(places);
  return index;
}

std::size_t tile_recipe::operands_of(std::size_t number) const {
  auto const& [a, b, asked] = places_[number];
  if (asked) return asked->item().inputs.size();
  return a != b || segments_[number].kind == kernels::kernel::pair_sums ? 2 : 1;
}

std::size_t tile_recipe::output_bytes(std::uint32_t count) const {
  std::size_t bytes = 0;
  for (kernels::segment const& work : segments_)
    bytes += has_output(work.kind) ? kernels::padded_bytes(work.out.type, count) : 0;
  return bytes;
}

void tile_recipe::apply(kernels::batch& batch, std::span<kernels::operand const> operands, std::uint64_t tile,
                        std::uint32_t count, bool ends_range, std::vector<segment_use>& uses) const {
  auto const first = static_cast<std::uint32_t>(batch.segments.size());
  for (std::size_t i = 0; i < segments_.size(); ++i) {
    kernels::segment& work = batch.segments.emplace_back(segments_[i]);
    work.count = count;
    work.ends_run = ends_range;
    work.a = operands[places_[i].a];
    work.b = operands[places_[i].b];
    if (std::optional<request> const& asked = places_[i].asked) {
      work.filter = asked->item().filter.of_tile(tile);
      if (work.kind == kernels::kernel::combine) work.a = place_combination(batch, *asked, operands, tile);
    }
    if (has_output(work.kind)) work.out = kernels::add_output(batch, work.out.type, count);
  }
  for (segment_use const& use : uses_)
    uses.push_back({first + use.segment, use.request, use.input, use.gives_sigmoid_sum});
}

}  // namespace gpudiff
