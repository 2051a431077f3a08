#include "ops/audit/measure.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <utility>

#include "engine/measures/difference.hpp"
#include "engine/measures/digest.hpp"
#include "ops/audit/locate_values.hpp"
#include "ops/audit/sketcher.hpp"

namespace gpudiff::audit {
namespace {

tensor_figures figures_of(tensor const& entry, moments const& values) {
  return {entry.name,   entry.type, entry.dims, values.nan,  values.inf,
          values.zeros, values.min, values.max, values.rms()};
}

tensor_step step_of(difference const& d) {
  return {d.sums.changed, std::isnan(d.rmse()) ? 0 : d.rmse(), d.sums.max_abs, std::isnan(d.cosine()) ? 1 : d.cosine()};
}

/// One scan of a window. Each tensor is in one item, with its namesakes in the neighbouring checkpoints.
class window_scan {
 public:
  window_scan(std::span<audit_input* const> window, std::size_t known) {
    std::map<std::string_view, std::size_t> open_items;
    for (std::size_t i = 0; i < window.size(); ++i) {
      if (!window[i]->is_readable()) continue;
      member& added = members_.emplace_back(member{window[i], i < known});
      open_items = add_weights(added, open_items);
      if (!added.is_known) add_state(added);
    }
  }

  void run(engine& runner) {
    plan_.deliver = [this](std::size_t item, scan_result const& found) { take(item, found); };
    plan_.inspect = [this](tile_view const& tile) { take_samples(tile); };
    runner.scan(plan_);
    for (member& entry : members_) {
      if (!entry.is_known) finish(entry);
    }
  }

 private:
  struct member {
    audit_input* subject;
    bool is_known;
    std::vector<named_digest> digests{};
    /// The stored checksums by file and offset, until an input that covers just those bytes takes one.
    std::map<std::pair<std::string, std::uint64_t>, checksummed_bytes const*> unclaimed{};
    std::deque<tensor> records{};
    std::vector<std::pair<checksummed_bytes const*, bool>> verified{};
    sketcher sketch{};
  };

  /// Where the results of one input of an item go.
  struct target {
    member* owner;
    tensor_figures* figures = nullptr;
    std::optional<tensor_step>* step = nullptr;
    hash128* digest = nullptr;
    std::optional<std::size_t> checksum{};
    sketcher::sample* sample = nullptr;
  };

  void add_input(std::size_t item, tensor const& entry, target place) {
    auto const claim = place.owner->unclaimed.find({entry.where.data->origin(), entry.where.offset});
    if (claim != place.owner->unclaimed.end() && entry.where.data->plain_file() != nullptr &&
        claim->second->bytes == entry.bytes()) {
      place.checksum = expect_checksum(*place.owner, *place.owner->unclaimed.extract(claim).mapped());
    }
    plan_.items[item].inputs.push_back(&entry);
    plan_.items[item].wanted.checksum |= place.checksum.has_value();
    targets_[item].push_back(place);
  }

  static std::size_t expect_checksum(member& owner, checksummed_bytes const& stored) {
    owner.verified.emplace_back(&stored, false);
    return owner.verified.size() - 1;
  }

  std::size_t new_item(measures wanted) {
    plan_.items.push_back({.inputs = {}, .wanted = wanted});
    targets_.emplace_back();
    return targets_.size() - 1;
  }

  std::map<std::string_view, std::size_t> add_weights(member& owner,
                                                      std::map<std::string_view, std::size_t> const& previous) {
    audit_input& subject = *owner.subject;
    subject.moves.assign(subject.weights.size(), std::nullopt);
    if (!owner.is_known) prepare(owner);
    std::map<std::string_view, std::size_t> items;
    for (std::size_t i = 0; i < subject.weights.size(); ++i) {
      tensor const& entry = *subject.weights[i];
      if (!is_real(entry.type)) continue;
      auto const before = previous.find(entry.name);
      bool const continues = before != previous.end() && plan_.items[before->second].inputs.back()->dims == entry.dims;
      std::size_t const item = items[entry.name] =
          continues ? before->second : new_item({.sizes = true, .digest = true, .pair_sums = true});
      target place{.owner = &owner, .step = &subject.moves[i]};
      if (!owner.is_known) place.figures = &subject.figures.tensors[i];
      place.sample = owner.sketch.sample_of(i);
      if (!owner.is_known && is_fractional(entry.type) && !subject.holds.beside.contains(entry.name))
        place.digest = &owner.digests.emplace_back(named_digest{entry.name, {}}).digest;
      add_input(item, entry, place);
    }
    return items;
  }

  static void prepare(member& owner) {
    audit_input& subject = *owner.subject;
    subject.figures = {.path = subject.figures.path, .step = subject.figures.step, .loss = subject.figures.loss};
    for (tensor const* entry : subject.weights) subject.figures.tensors.push_back(figures_of(*entry, {}));
    subject.figures.optimizer.assign(subject.optimizer.size(), {});
    // The sketch is of the model alone, so what lies beside it passes for no matrix.
    std::vector<tensor_figures> sketched = subject.figures.tensors;
    for (tensor_figures& t : sketched) {
      if (subject.holds.beside.contains(t.name)) t.dims.clear();
    }
    owner.sketch = sketcher{sketched};
    owner.digests.reserve(subject.weights.size());
    for (auto const& index : subject.indexes) {
      for (checksummed_bytes const& stored : index->checksums) {
        // A deflated record has no offset in the file, so its name tells it from the others.
        bool const is_plain = stored.where.data->plain_file() != nullptr;
        owner.unclaimed[{stored.where.data->origin() + (is_plain ? "" : "/" + stored.name), stored.where.offset}] =
            &stored;
      }
    }
  }

  /// The optimizer's tensors, and the records whose checksums no tensor's own read will give.
  void add_state(member& owner) {
    audit_input& subject = *owner.subject;
    for (std::size_t i = 0; i < subject.optimizer.size(); ++i) {
      if (is_real(subject.optimizer[i]->type))
        add_input(new_item({.sizes = true}), *subject.optimizer[i],
                  {.owner = &owner, .figures = &subject.figures.optimizer[i]});
    }
    for (auto const& [place, stored] : std::exchange(owner.unclaimed, {})) {
      tensor const& bytes =
          owner.records.emplace_back(tensor{{stored->name, dtype::u8, {stored->bytes}}, stored->where});
      add_input(new_item({}), bytes, {.owner = &owner, .checksum = expect_checksum(owner, *stored)});
    }
  }

  void take_samples(tile_view const& tile) {
    for (std::size_t i = 0; i < tile.inputs.size(); ++i) {
      if (sketcher::sample* const sample = targets_[tile.item][i].sample)
        sample->take(tile.tile, tile.count, tile.inputs[i]);
    }
  }

  void take(std::size_t item, scan_result const& found) {
    for (std::size_t i = 0; i < targets_[item].size(); ++i) {
      target const& place = targets_[item][i];
      tensor const& entry = *plan_.items[item].inputs[i];
      if (place.figures != nullptr) *place.figures = figures_of(entry, found.inputs[i].values);
      if (place.digest != nullptr) *place.digest = found.inputs[i].digest;
      if (place.step != nullptr && i != 0) *place.step = step_of({entry.count(), found.pairs[i - 1]});
      if (!place.checksum) continue;
      auto& [stored, matches] = place.owner->verified[*place.checksum];
      matches = stored->crc == found.inputs[i].checksum;
    }
  }

  static void finish(member& entry) {
    audit_input& subject = *entry.subject;
    subject.figures.digest = digest_text(model_digest(std::move(entry.digests)));
    subject.figures.sketch = entry.sketch.finish();
    find_positive_infinities(subject);
    for (auto const& [stored, matches] : entry.verified) {
      if (matches) continue;
      auto const holds = [&, stored = stored](tensor const* t) {
        return t->where.offset == stored->where.offset && t->where.data->origin() == stored->where.data->origin();
      };
      auto const owner = std::find_if(subject.weights.begin(), subject.weights.end(), holds);
      subject.figures.wrong_checksums.emplace_back(
          owner != subject.weights.end() ? std::optional{(*owner)->name} : std::nullopt, stored->name);
    }
  }

  std::deque<member> members_;
  scan_plan plan_;
  std::vector<std::vector<target>> targets_;
};

}  // namespace

void measure(op_context& context, std::span<audit_input* const> window, std::size_t known) {
  try {
    window_scan{window, known}.run(context.runner());
  } catch (error const& cause) {
    if (cause.code() == errc::interrupted || cause.code() == errc::device) throw;
    // Damage that only shows in the data, such as a broken deflate stream: find whose it is, and scan the rest.
    for (audit_input* subject : window.subspan(known))
      recording_failure(*subject, [&] { window_scan{{&subject, 1}, 0}.run(context.runner()); });
    window_scan{window, window.size()}.run(context.runner());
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
