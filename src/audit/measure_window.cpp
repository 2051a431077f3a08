#include "audit/audit_input.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <utility>

#include "audit/rules/figures.hpp"
#include "audit/sketcher.hpp"
#include "engine/measures/checksum.hpp"
#include "engine/measures/difference.hpp"
#include "engine/measures/digest.hpp"
#include "engine/measures/moments.hpp"
#include "engine/measures/parts.hpp"
#include "kernels/common/row_sums.hpp"
#include "models/parts.hpp"
#include "models/views.hpp"

namespace gpudiff::audit {
namespace {

using item_numbers = std::map<std::string_view, std::size_t>;

using byte_place = std::tuple<hash128, std::uint64_t, std::uint64_t>;
byte_place place_of(location const& where, std::uint64_t bytes) {
  return {where.data->identity(), where.offset, bytes};
}

tensor_figures figures_of(tensor const& entry) { return {entry.name, entry.type, entry.dims}; }

void take_sizes(moments const& values, tensor_figures& figures) {
  figures.nan = values.nan;
  figures.inf = values.inf;
  figures.zeros = values.zeros;
  figures.min = values.min;
  figures.max = values.max;
  figures.rms = values.rms();
}

bool is_stack_of_experts(tensor const& entry) { return entry.dims.size() == 3 && is_of_experts(entry.name); }

tensor_step step_of(difference const& d) {
  return {d.sums.changed, std::isnan(d.rmse()) ? 0 : d.rmse(), d.sums.max_abs, std::isnan(d.cosine()) ? 1 : d.cosine()};
}

/// The parts add up to the step of the whole tensor, which so needs no sums of its own.
tensor_step step_of(part_figures const& found, std::uint64_t part_values) {
  kernels::row_sums total{};
  for (kernels::row_sums const& part : found.parts) merge_rows(total, part);
  difference whole{found.parts.size() * part_values};
  whole.sums.changed = found.changed;
  whole.sums.non_finite = found.non_finite;
  whole.sums.max_abs = found.peak;
  whole.sums.sum_dd = total.dd;
  whole.sums.sum_aa = total.aa;
  whole.sums.sum_bb = total.bb;
  whole.sums.sum_ab = (total.aa + total.bb - total.dd) / 2;
  tensor_step step = step_of(whole);
  step.parts = steps_of_parts(found.parts, part_values);
  return step;
}

/// The measures of one checkpoint in a scan, and how they become its figures.
class save_measures {
 public:
  /// One that `is_known` has its figures, and is read only for its steps and those of the next.
  save_measures(audit_input& subject, bool is_known) : subject_{subject}, is_known_{is_known} {
    subject.moves.assign(subject.weights.size(), std::nullopt);
    if (is_known) return;
    subject.figures = {.path = subject.figures.path,
                       .step = subject.figures.step,
                       .loss = subject.figures.loss,
                       .expected = subject.expected};
    for (tensor const* entry : subject.weights) subject.figures.tensors.push_back(figures_of(*entry));
    note_roles(subject.figures.tensors);
    for (tensor const* entry : subject.optimizer) subject.figures.optimizer.push_back(figures_of(*entry));
    // The sketch is of the model alone, so what lies beside it passes for no matrix.
    std::vector<tensor_figures> sketched = subject.figures.tensors;
    for (tensor_figures& t : sketched) {
      if (subject.holds.beside.contains(t.name)) t.dims.clear();
    }
    sketch_ = {subject.weights, model_matrices(sketched)};
    for (auto const& index : subject.indexes) {
      for (checksummed_bytes const& stored : index->checksums)
        unverified_[place_of(stored.where, stored.bytes)] = stored_checksums_.emplace_back(&stored);
    }
  }

  /// Each weight joins the item of its namesake in `previous`, the checkpoint before. Returns the items of its own.
  item_numbers add_to(scan_plan& plan, item_numbers const& previous) {
    item_numbers own;
    for (std::size_t i = 0; i < subject_.weights.size(); ++i) {
      tensor const& entry = *subject_.weights[i];
      if (!is_real(entry.type)) continue;
      auto const before = previous.find(entry.name);
      tensor const* const earlier = before != previous.end() ? plan.items[before->second].inputs.back() : nullptr;
      bool const continues = earlier != nullptr && earlier->dims == entry.dims;
      if (earlier != nullptr && !continues) add_step_of_old_rows(plan, i, *earlier);
      own[entry.name] = continues ? before->second : plan.items.size();
      scan_item& item = continues ? plan.items[before->second] : plan.items.emplace_back().add_input(entry);
      // Before the sizes, for which the CPU then has the squares.
      if (continues) add_step(item, i, *earlier, entry);
      if (is_known_) continue;
      add_figures(item, entry, subject_.figures.tensors[i]);
      if (!continues && is_stack_of_experts(entry))
        add_parts(item, entry, nullptr, &subject_.figures.tensors[i], nullptr);
      if (sketcher::sample* const sample = sketch_.sample_of(i)) item.add(*sample);
      if (is_fractional(entry.type) && !subject_.holds.beside.contains(entry.name))
        item.add(digests_.emplace_back(i, entry).second);
    }
    // A model may save its experts one by one, and its optimizer hold them stacked. A convolution's last side is short.
    bool const has_experts =
        std::ranges::any_of(subject_.weights, [](tensor const* t) { return is_of_experts(t->name); });
    for (std::size_t i = 0; i < subject_.optimizer.size() && !is_known_; ++i) {
      tensor const& entry = *subject_.optimizer[i];
      if (!is_real(entry.type)) continue;
      scan_item& item = plan.items.emplace_back();
      add_figures(item, entry, subject_.figures.optimizer[i]);
      if (has_experts && entry.dims.size() == 3 && entry.dims[2] >= 8)
        add_parts(item, entry, nullptr, &subject_.figures.optimizer[i], nullptr);
    }
    for (checksummed_bytes const* stored : stored_checksums_) {
      if (!unverified_.contains(place_of(stored->where, stored->bytes))) continue;
      tensor const& bytes = views_.emplace_back(tensor{{stored->name, dtype::u8, {stored->bytes}}, stored->where});
      add_checksum(plan.items.emplace_back(), bytes);
    }
    return own;
  }

  void finish() {
    for (auto const& [position, step] : steps_) subject_.moves[position] = step_of(step.found);
    if (is_known_) return;
    for (auto const& [figures, sizes] : sizes_) take_sizes(sizes.found, *figures);
    std::vector<named_digest> digests;
    for (auto const& [position, one] : digests_) {
      digests.push_back({one.inputs()[0]->name, one.found});
      subject_.figures.tensors[position].digest = one.found;
    }
    subject_.figures.digest = digest_text(model_digest(std::move(digests)));
    subject_.figures.sketch = sketch_.finish();
    subject_.figures.shares = shares_of_ranks(subject_);
    find_positive_infinities(subject_);
    for (auto const& [stored, checksum] : checksums_) {
      if (stored->crc == checksum.found) continue;
      auto const owner = std::ranges::find_if(subject_.weights, [&where = stored->where](tensor const* t) {
        return t->where.offset == where.offset && t->where.data->origin() == where.data->origin();
      });
      subject_.figures.wrong_checksums.emplace_back(
          owner != subject_.weights.end() ? std::optional{(*owner)->name} : std::nullopt, stored->name);
    }
  }

 private:
  void add_step(scan_item& item, std::size_t position, tensor const& before, tensor const& now) {
    part_kind const kind = now.dims.size() >= 2 && is_fractional(now.type) ? parts_by_name(now).kind : part_kind::row;
    if (kind == part_kind::row) {
      item.add(steps_.emplace_back(position, difference_measure{before, now}).second);
      return;
    }
    bool const needs_sizes = is_stack_of_experts(now) && !is_known_;
    add_parts(item, before, &now, needs_sizes ? &subject_.figures.tensors[position] : nullptr,
              &subject_.moves[position]);
  }

  /// The old tokens of a vocabulary that has grown must go on as before.
  void add_step_of_old_rows(scan_plan& plan, std::size_t position, tensor const& before) {
    tensor const& now = *subject_.weights[position];
    if (has_grown_vocabulary(figures_of(before), figures_of(now), subject_.expected))
      add_step(plan.items.emplace_back(), position, before, views_.emplace_back(first_rows(now, before.dims[0])));
  }

  /// Along the first axis. `sizes` are of `b`, or without it of `a`. Either output may be null.
  void add_parts(scan_item& item, tensor const& a, tensor const* b, tensor_figures* sizes,
                 std::optional<tensor_step>* step) {
    if (a.count() == 0) return;
    std::uint64_t const values = a.count() / a.dims[0];
    item.add(parts_.emplace_back(a, b, partition{a.dims[0], values}, [=](part_figures const& found) {
      if (step != nullptr) *step = step_of(found, values);
      if (sizes == nullptr) return;
      sizes->expert_rms = vector_from(
          found.parts, [&](kernels::row_sums const& part) { return std::sqrt(part.bb / static_cast<double>(values)); });
    }));
  }

  void add_figures(scan_item& item, tensor const& entry, tensor_figures& figures) {
    item.add(sizes_.emplace_back(&figures, moments_measure{entry, true}).second);
    add_checksum(item, entry);
  }

  /// If the tensor is a whole record of a ZIP file, the same read verifies that record.
  void add_checksum(scan_item& item, tensor const& entry) {
    if (auto const record = unverified_.extract(place_of(entry.where, entry.bytes())))
      item.add(checksums_.emplace_back(record.mapped(), entry).second);
  }

  audit_input& subject_;
  bool is_known_;
  sketcher sketch_;
  std::vector<checksummed_bytes const*> stored_checksums_;
  std::map<byte_place, checksummed_bytes const*> unverified_;
  std::deque<tensor> views_;
  std::deque<std::pair<std::size_t, difference_measure>> steps_;
  std::deque<std::pair<tensor_figures*, moments_measure>> sizes_;
  std::deque<std::pair<checksummed_bytes const*, checksum_measure>> checksums_;
  std::deque<std::pair<std::size_t, digest_measure>> digests_;
  std::deque<parts_measure> parts_;
};

void scan_window(engine& runner, std::span<audit_input* const> window, std::size_t known) {
  std::deque<save_measures> saves;
  scan_plan plan;
  item_numbers previous;
  for (std::size_t i = 0; i < window.size(); ++i) {
    if (window[i]->is_readable()) previous = saves.emplace_back(*window[i], i < known).add_to(plan, previous);
  }
  runner.scan(plan);
  for (save_measures& one : saves) one.finish();
}

}  // namespace

void measure_window(audit_job const& context, std::span<audit_input* const> window, std::size_t known) {
  try {
    scan_window(context.runner, window, known);
  } catch (error const& cause) {
    if (cause.code() == errc::interrupted || cause.code() == errc::device) throw;
    // Damage that only shows in the data, such as a broken deflate stream: find whose it is, and scan the rest.
    for (audit_input* subject : window.subspan(known))
      recording_failure(*subject, [&] { scan_window(context.runner, {&subject, 1}, 0); });
    scan_window(context.runner, window, window.size());
  }
  for (audit_input* subject : window.subspan(known)) {
    recording_failure(*subject, [&] {
      for (auto const& index : subject->indexes) {
        for (auto const& file : index->files) with_context(file->path(), [&] { file->require_unchanged(); });
      }
    });
  }
}

}  // namespace gpudiff::audit
