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

namespace gpudiff::audit {
namespace {

using item_numbers = std::map<std::string_view, std::size_t>;

using byte_place = std::tuple<hash128, std::uint64_t, std::uint64_t>;
byte_place place_of(location const& where, std::uint64_t bytes) {
  return {where.data->identity(), where.offset, bytes};
}

tensor_figures figures_of(tensor const& entry, moments const& values) {
  return {entry.name,   entry.type, entry.dims, values.nan,  values.inf,
          values.zeros, values.min, values.max, values.rms()};
}

tensor_step step_of(difference const& d) {
  return {d.sums.changed, std::isnan(d.rmse()) ? 0 : d.rmse(), d.sums.max_abs, std::isnan(d.cosine()) ? 1 : d.cosine()};
}

/// The measures of one checkpoint in a scan, and how they become its figures.
class save_measures {
 public:
  /// One that `is_known` has its figures, and is read only for its steps and those of the next.
  save_measures(audit_input& subject, bool is_known) : subject_{subject}, is_known_{is_known} {
    subject.moves.assign(subject.weights.size(), std::nullopt);
    if (is_known) return;
    subject.figures = {.path = subject.figures.path, .step = subject.figures.step, .loss = subject.figures.loss};
    for (tensor const* entry : subject.weights) subject.figures.tensors.push_back(figures_of(*entry, {}));
    subject.figures.optimizer.assign(subject.optimizer.size(), {});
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
      bool const continues = before != previous.end() && plan.items[before->second].inputs.back()->dims == entry.dims;
      own[entry.name] = continues ? before->second : plan.items.size();
      scan_item& item = continues ? plan.items[before->second] : plan.items.emplace_back(scan_item{{&entry}});
      // Before the sizes, for which the CPU then has the squares.
      if (continues) item.add(steps_.emplace_back(i, difference_measure{*item.inputs.back(), entry}).second);
      if (is_known_) continue;
      add_figures(item, entry, subject_.figures.tensors[i]);
      if (sketcher::sample* const sample = sketch_.sample_of(i)) item.add(*sample);
      if (is_fractional(entry.type) && !subject_.holds.beside.contains(entry.name))
        item.add(digests_.emplace_back(entry));
    }
    for (std::size_t i = 0; i < subject_.optimizer.size() && !is_known_; ++i) {
      if (is_real(subject_.optimizer[i]->type))
        add_figures(plan.items.emplace_back(), *subject_.optimizer[i], subject_.figures.optimizer[i]);
    }
    for (checksummed_bytes const* stored : stored_checksums_) {
      if (!unverified_.contains(place_of(stored->where, stored->bytes))) continue;
      tensor const& bytes = records_.emplace_back(tensor{{stored->name, dtype::u8, {stored->bytes}}, stored->where});
      add_checksum(plan.items.emplace_back(), bytes);
    }
    return own;
  }

  void finish() {
    for (auto const& [position, step] : steps_) subject_.moves[position] = step_of(step.found);
    if (is_known_) return;
    for (auto const& [figures, sizes] : sizes_) *figures = figures_of(*sizes.inputs()[0], sizes.found);
    std::vector<named_digest> digests;
    for (digest_measure const& one : digests_) digests.push_back({one.inputs()[0]->name, one.found});
    subject_.figures.digest = digest_text(model_digest(std::move(digests)));
    subject_.figures.sketch = sketch_.finish();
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
  std::deque<tensor> records_;
  std::deque<std::pair<std::size_t, difference_measure>> steps_;
  std::deque<std::pair<tensor_figures*, moments_measure>> sizes_;
  std::deque<std::pair<checksummed_bytes const*, checksum_measure>> checksums_;
  std::deque<digest_measure> digests_;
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
