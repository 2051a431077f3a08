#include "audit/rules/record.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "core/ranges.hpp"

namespace gpudiff::audit {
namespace {

/// Format 2 only adds keys to format 1. Without them a record has no step, loss, sketch, inventory or descent.
/// Format 3 has the keys of format 2, and its figures are of decoded weights.
/// Format 4 adds what the trainer recorded, the optimizer's moments, the ranks' shares and the steps of parts.
constexpr std::uint64_t record_format = 4;

/// Reads an array from front to back. JSON has null where a sum overflowed.
class fields {
 public:
  explicit fields(value const& row) : rest_{row.items()} {}

  [[nodiscard]] bool has_more() const { return !rest_.empty(); }
  value const& next() {
    if (rest_.empty()) fail(errc::corrupt_file, "a row is too short");
    return std::exchange(rest_, rest_.subspan(1)).front();
  }
  std::uint64_t count() { return next().if_count().value_or(0); }
  shape dims() {
    return vector_from(next().items(), [](value const& size) { return size.if_count().value_or(0); });
  }
  double real() { return next().if_number().value_or(std::numeric_limits<double>::infinity()); }

 private:
  std::span<value const> rest_;
};

value tensor_row(tensor_figures const& t, std::optional<tensor_step> const& step) {
  array row{t.name, name_of(t.type), t.dims, t.nan, t.inf, t.zeros, t.min, t.max, t.rms};
  if (step) row.insert(row.end(), {step->changed, step->rmse, step->max_abs, step->cosine});
  if (step && step->parts.largest != 0)
    row.insert(row.end(), {step->parts.unrelated, step->parts.replaced, step->parts.largest});
  return row;
}

void read_tensor_row(value const& stored, record& entry) {
  fields row{stored};
  tensor_figures t{row.next().text(), dtype_named(row.next().text()).value_or(dtype::f32)};
  t.dims = row.dims();
  for (std::uint64_t* count : {&t.nan, &t.inf, &t.zeros}) *count = row.count();
  for (double* real : {&t.min, &t.max, &t.rms}) *real = row.real();
  entry.figures.tensors.push_back(std::move(t));
  entry.moves.push_back(row.has_more() ? std::optional{tensor_step{row.count(), row.real(), row.real(), row.real()}}
                                       : std::nullopt);
  if (std::optional<tensor_step>& step = entry.moves.back(); step && row.has_more())
    step->parts = {row.count(), row.count(), row.real()};
}

value trainer_value(trainer_record const& trainer) {
  object counters;
  for (auto const& [name, count] : trainer.counters) counters.add(name, count);
  std::optional<loss_log> const& log = trainer.log;
  return object{{"loss_is_quality", trainer.is_loss_a_quality},
                {"reward", trainer.reward},
                {"log", log ? value{array{log->scatter, log->noise, log->peak, log->last}} : value{}},
                {"evaluation_loss", trainer.evaluation_loss},
                {"evaluation_is_nan", !std::isfinite(trainer.evaluation_loss.value_or(0))},
                {"score", trainer.score},
                {"evaluation_is_recent", trainer.is_evaluation_recent},
                {"counters", std::move(counters)},
                {"loss_scale", trainer.loss_scale}};
}

trainer_record trainer_from(value const& stored) {
  trainer_record trainer{.is_loss_a_quality = stored["loss_is_quality"].is_true(),
                         .reward = stored["reward"].if_number(),
                         .evaluation_loss = stored["evaluation_is_nan"].is_true()
                                                ? std::numeric_limits<double>::quiet_NaN()
                                                : stored["evaluation_loss"].if_number(),
                         .score = stored["score"].if_number(),
                         .is_evaluation_recent = stored["evaluation_is_recent"].is_true(),
                         .loss_scale = stored["loss_scale"].if_number()};
  if (fields row{stored["log"]}; row.has_more()) trainer.log = {row.real(), row.real(), row.real(), row.real()};
  for (auto const& [name, count] : stored["counters"].members()) trainer.counters[name] = count.if_number().value_or(0);
  return trainer;
}

void add_format_4(record const& entry, object& stored) {
  array moments;
  for (tensor_figures const& t : entry.figures.optimizer) {
    if (kind_of_moment(t.name) != moment_kind::none)
      moments.emplace_back(array{t.name, t.dims, t.rms, array(t.expert_rms.begin(), t.expert_rms.end())});
  }
  object shares;
  for (auto const& [name, share] : entry.figures.shares) shares.add(name, share.fingerprint);
  stored.add("recovered", entry.has_recovered);
  stored.add("trainer", trainer_value(entry.figures.trainer));
  stored.add("shares", std::move(shares));
  stored.add("moments", std::move(moments));
}

void read_format_4(value const& stored, record& entry) {
  entry.has_recovered = stored["recovered"].is_true();
  entry.figures.trainer = trainer_from(stored["trainer"]);
  for (auto const& [name, fingerprint] : stored["shares"].members()) entry.figures.shares[name] = {fingerprint.text()};
  for (value const& moment : stored["moments"].items()) {
    fields row{moment};
    tensor_figures& t = entry.figures.optimizer.emplace_back(tensor_figures{row.next().text()});
    t.dims = row.dims();
    t.rms = row.real();
    for (value const& size : row.next().items()) t.expert_rms.push_back(size.if_number().value_or(0));
  }
}

void read_format_2(value const& stored, record& entry) {
  entry.figures.step = stored["step"].if_number();
  entry.figures.loss =
      stored["loss_is_nan"].is_true() ? std::numeric_limits<double>::quiet_NaN() : stored["loss"].if_number();
  for (value const& sum : stored["sketch"].items()) entry.figures.sketch.push_back(sum.if_number().value_or(0));
  for (value const& name : stored["beside"].items()) entry.holds.beside.insert(name.text());
  for (value const& name : stored["parts"].items()) entry.holds.parts.insert(name.text());
  entry.holds.unread = stored["unread"].texts();
  entry.lacks = stored["lacks"].texts();
  entry.descends_from = stored["descends_from"].text();
  entry.lost_baseline = stored["lost_baseline"].text();
  entry.is_accepted = stored["accepted"].is_true();
}

}  // namespace

bool record::has_error() const { return std::ranges::any_of(findings, &finding::is_error); }

bool record::is_good() const { return is_accepted || (!has_error() && descends_from.empty()); }

std::vector<std::string> model_names(std::vector<tensor_figures> const& tensors, inventory const& holds) {
  std::vector<std::string> names;
  for (tensor_figures const& t : tensors) {
    if (!holds.beside.contains(t.name)) names.push_back(t.name);
  }
  return names;
}

value to_value(record const& entry) {
  array findings;
  for (finding const& found : entry.findings)
    findings.emplace_back(array{name_of(found.rule), found.tensor, found.message, found.saves_earlier});
  array tensors;
  for (std::size_t i = 0; i < entry.figures.tensors.size(); ++i)
    tensors.push_back(tensor_row(entry.figures.tensors[i], entry.moves[i]));
  object stored{{"format", entry.is_decoded ? record_format : 2},
                {"path", entry.figures.path},
                {"container", entry.format ? name_of(*entry.format) : ""},
                {"stamp", entry.stamp},
                {"previous", entry.previous},
                {"problem", entry.figures.problem},
                {"digest", entry.figures.digest},
                {"step", entry.figures.step},
                {"loss", entry.figures.loss},
                {"loss_is_nan", !std::isfinite(entry.figures.loss.value_or(0))},
                {"sketch", array(entry.figures.sketch.begin(), entry.figures.sketch.end())},
                {"beside", array(entry.holds.beside.begin(), entry.holds.beside.end())},
                {"parts", array(entry.holds.parts.begin(), entry.holds.parts.end())},
                {"unread", entry.holds.unread},
                {"lacks", entry.lacks},
                {"descends_from", entry.descends_from},
                {"lost_baseline", entry.lost_baseline},
                {"accepted", entry.is_accepted}};
  add_format_4(entry, stored);
  stored.add("findings", std::move(findings));
  stored.add("tensors", std::move(tensors));
  return stored;
}

record record_from(value const& stored) {
  std::uint64_t const format = stored["format"].if_count().value_or(0);
  if (format < 1 || format > record_format) fail(errc::unsupported, "its format is not one that this gpudiff knows");
  record entry{.figures = {stored["path"].text(), stored["problem"].text(), stored["digest"].text()},
               .format = enum_named<file_format>(stored["container"].text()),
               .stamp = stored["stamp"].text(),
               .previous = stored["previous"].text()};
  if (format >= 2) read_format_2(stored, entry);
  if (format >= 4) read_format_4(stored, entry);
  entry.is_decoded = format >= 3;
  for (value const& row : stored["tensors"].items()) read_tensor_row(row, entry);
  note_roles(entry.figures.tensors);
  for (value const& stored_finding : stored["findings"].items()) {
    fields row{stored_finding};
    finding& found = entry.findings.emplace_back();
    std::optional<rule> const broken = enum_named<rule>(row.next().text());
    if (!broken) fail(errc::unsupported, "it names a rule that this gpudiff does not know");
    found.rule = *broken;
    if (std::string const* name = row.next().if_text()) found.tensor = *name;
    found.message = row.next().text();
    if (row.has_more()) found.saves_earlier = row.count();
  }
  return entry;
}

}  // namespace gpudiff::audit
