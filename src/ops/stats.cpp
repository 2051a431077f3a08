#include <algorithm>
#include <array>
#include <numeric>

#include "core/prefault.hpp"
#include "core/text.hpp"
#include "engine/measures/statistics.hpp"
#include "io/paths.hpp"
#include "ops/framework/context.hpp"
#include "ops/framework/declarations.hpp"
#include "ops/inside/inside.hpp"

namespace gpudiff {
namespace {

constexpr std::array<std::string_view, 12> statistic_names{
    "mean", "std_dev",  "max",     "min", "median", "variance", "range", "25th_percentile", "75th_percentile",
    "iqr",  "skewness", "kurtosis"};

std::array<double, statistic_names.size()> figures_of(statistics const& s) {
  return {s.mean,
          s.std_dev,
          s.max,
          s.min,
          s.median,
          s.variance,
          s.max - s.min,
          s.lower_quartile,
          s.upper_quartile,
          s.upper_quartile - s.lower_quartile,
          s.skewness,
          s.kurtosis};
}

struct measured_model {
  model input;
  /// For each tensor; empty for one whose values are not real numbers.
  std::vector<std::optional<statistics>> results{};
  /// Likewise, or empty without --inside.
  std::vector<inside_summary> insides{};

  [[nodiscard]] std::uint64_t non_finite(std::size_t i) const {
    return results[i] ? results[i]->nan + results[i]->inf : 0;
  }
};
using shared_model = std::shared_ptr<measured_model const>;

std::vector<named_summary> insides_of(measured_model const& measured) {
  std::vector<named_summary> found;
  for (std::size_t i = 0; i < measured.insides.size(); ++i) {
    if (measured.results[i]) found.push_back({measured.input.tensors[i], &measured.insides[i]});
  }
  return found;
}

/// The tensors that have statistics.
std::vector<tensor const*> real_tensors(op_context& context, model const& input) {
  if (!context.task().flag("decode") && input.is_packed()) {
    context.warn(
        formatted("{}: it is quantized, and these are the figures of its stored codes and scales; --decode measures "
                  "its weights",
                  input.path));
  }
  std::vector<tensor const*> real;
  std::vector<std::string> others;
  for (tensor const* entry : input.tensors) {
    if (!is_decodable(entry->type) && entry->type != dtype::c128) {
      fail(errc::unsupported, "{}: tensor '{}': its dtype {} is unsupported; leave it out with --exclude", input.path,
           entry->name, name_of(entry->type));
    }
    if (is_real(entry->type)) {
      real.push_back(entry);
    } else {
      others.push_back(formatted("'{}' ({})", entry->name, name_of(entry->type)));
    }
  }
  if (!others.empty())
    context.warn(formatted("{}: no statistics for the complex values of {}", input.path, join_some(others)));
  return real;
}

/// One for each real tensor.
void add_inside_measures(measured_model& measured, std::vector<std::unique_ptr<measure>>& measures) {
  part_finder finder{*measured.input.index};
  measured.insides =
      vector_from(measured.input.tensors, [&](tensor const* entry) { return inside_summary{finder.parts_of(*entry)}; });
  for (std::size_t i = 0; i < measured.insides.size(); ++i) {
    tensor const& entry = *measured.input.tensors[i];
    if (is_real(entry.type))
      measures.push_back(std::make_unique<parts_measure>(inside_measure(entry, nullptr, measured.insides[i])));
  }
}

std::vector<shared_model> measure_models(op_context& context) {
  view const wanted = context.task().flag("decode") ? view::decoded : view::stored;
  std::vector<std::shared_ptr<measured_model>> models;
  std::vector<tensor const*> real;
  std::vector<std::unique_ptr<measure>> insides;
  for (model& input : context.open_inputs(selection::all_inputs, wanted)) {
    measured_model& measured = *models.emplace_back(std::make_shared<measured_model>(measured_model{std::move(input)}));
    append(real, real_tensors(context, measured.input));
    if (looks_inside(context.task())) add_inside_measures(measured, insides);
  }
  std::vector<statistics> const found =
      measure_statistics(context.runner(), real, writes_page(context.task()), insides);
  auto next = found.begin();
  for (auto const& measured : models) {
    reserve_filled(measured->results, measured->input.tensors.size());
    for (tensor const* entry : measured->input.tensors)
      measured->results.push_back(is_real(entry->type) ? std::optional{*next++} : std::nullopt);
    token_labeller labeller{context, measured->input};
    for (std::size_t i = 0; i < measured->insides.size(); ++i)
      labeller.label(measured->input.tensors[i]->name, measured->insides[i]);
  }
  return {models.begin(), models.end()};
}

void write_statistics(measured_model const& measured, std::size_t i, field_writer& out) {
  tensor const& entry = *measured.input.tensors[i];
  std::optional<statistics> const& found = measured.results[i];
  out.text("name", entry.name);
  out.text("dtype", entry.type_name());
  out.counts("shape", entry.dims);
  out.count("count", entry.count());
  for (auto const& [key, number] : {std::pair<std::string_view, std::uint64_t statistics::*>{"nan", &statistics::nan},
                                    {"inf", &statistics::inf},
                                    {"zeros", &statistics::zeros}}) {
    if (found) {
      out.count(key, (*found).*number);
    } else {
      out.any(key, {});
    }
  }
  auto const figures = figures_of(found.value_or(statistics{}));
  for (std::size_t k = 0; k < figures.size(); ++k) out.real(statistic_names[k], figures[k]);
  if (!measured.insides.empty() && found) out.any("inside", describe_sizes_inside(measured.insides[i], entry.count()));
}

/// Damaged tensors first, then in name order.
table statistics_table(shared_model const& measured) {
  auto const order = std::make_shared<std::vector<std::size_t>>(measured->results.size());
  std::iota(order->begin(), order->end(), 0);
  std::stable_partition(order->begin(), order->end(), [&](std::size_t i) { return measured->non_finite(i) != 0; });
  using enum cell_style;
  return {measured->input.path,
          {{"tensor"},
           {"dtype"},
           {"shape"},
           {"mean", real},
           {"std_dev", real},
           {"min", real},
           {"median", real},
           {"max", real},
           {"zeros", percent},
           {"nan+inf", count},
           {"min to max", histogram}},
          order->size(),
          [measured, order](std::size_t row) -> array {
            std::size_t const i = (*order)[row];
            tensor const& entry = *measured->input.tensors[i];
            bool const known = measured->results[i].has_value();
            statistics const s = measured->results[i].value_or(statistics{});
            return {entry.name,
                    entry.type_name(),
                    shape_text(entry.dims),
                    s.mean,
                    s.std_dev,
                    s.min,
                    s.median,
                    s.max,
                    known ? static_cast<double>(s.zeros) / static_cast<double>(entry.count()) : undefined,
                    known ? value{s.nan + s.inf} : value{},
                    array(s.bars.begin(), s.bars.end())};
          }};
}

/// A row for each name of any model, with the twelve statistics of each model side by side.
table side_by_side(std::vector<shared_model> const& models) {
  auto const names = std::make_shared<std::vector<std::string>>();
  table sheet{{}, {{"Index"}, {"Layer"}}, 0, {}};
  for (shared_model const& measured : models) {
    for (tensor const* entry : measured->input.tensors) names->push_back(entry->name);
    for (std::string_view const statistic : statistic_names)
      sheet.columns.push_back({formatted("{} {}", measured->input.path, statistic)});
  }
  sort_naturally(*names);
  names->erase(std::unique(names->begin(), names->end()), names->end());
  sheet.rows = names->size();
  sheet.row = [models, names](std::size_t row) {
    std::string const& name = (*names)[row];
    array cells{row, name};
    for (shared_model const& measured : models) {
      std::vector<tensor const*> const& tensors = measured->input.tensors;
      auto const found =
          std::ranges::partition_point(tensors, [&](tensor const* t) { return natural_less(t->name, name); });
      bool const has_it = found != tensors.end() && (*found)->name == name;
      auto const figures = figures_of(
          has_it ? measured->results[static_cast<std::size_t>(found - tensors.begin())].value_or(statistics{})
                 : statistics{});
      cells.insert(cells.end(), figures.begin(), figures.end());
    }
    return cells;
  };
  return sheet;
}

void add_verdict(report& result, std::vector<shared_model> const& models) {
  std::uint64_t tensors = 0;
  std::uint64_t values = 0;
  std::uint64_t damaged = 0;
  std::uint64_t non_finite = 0;
  for (shared_model const& measured : models) {
    for (std::size_t i = 0; i < measured->results.size(); ++i) {
      if (!measured->results[i]) continue;
      ++tensors;
      values += measured->input.tensors[i]->count();
      damaged += measured->non_finite(i) != 0 ? 1 : 0;
      non_finite += measured->non_finite(i);
    }
  }
  result.mood = damaged == 0 ? tone::good : tone::bad;
  result.verdict = damaged == 0
                       ? formatted("All finite: {} in {}", counted(values, "value"), counted(tensors, "tensor"))
                       : formatted("NaN or infinity: {} in {} of {}", counted(non_finite, "value"),
                                   with_commas(damaged), counted(tensors, "tensor"));
}

report run_stats(op_context& context) {
  std::vector<shared_model> const models = measure_models(context);
  report result;
  array described;
  for (shared_model const& measured : models) {
    object entry = describe_model(measured->input);
    entry.add("tensors", lazy_records(measured->results.size(), [measured](std::size_t i, field_writer& out) {
                write_statistics(*measured, i, out);
              }));
    described.emplace_back(std::move(entry));
    result.tables.push_back(statistics_table(measured));
    result.tables.push_back(table_of_sizes_inside("Inside " + measured->input.path, insides_of(*measured)));
  }
  result.charts = [models] {
    return vector_from(models, [](shared_model const& measured) {
      return chart_of_insides("Inside " + measured->input.path, "Root mean square", insides_of(*measured));
    });
  };
  result.data.add("models", std::move(described));
  result.sheet = [models] { return side_by_side(models); };
  add_verdict(result, models);
  return result;
}

/// `stats A B OUT.xlsx` names a report last.
void prepare_stats(job& task) {
  if (task.inputs.size() < 2 || extension_of(task.inputs.back()) != ".xlsx") return;
  array reports = task.option("report").items();
  reports.emplace_back(task.inputs.back());
  task.options.set("report", std::move(reports));
  task.inputs.pop_back();
}

}  // namespace

op_spec stats_op() {
  return {.name = "stats",
          .summary = "exact moments, quartiles and NaN counts of every tensor",
          .inputs = {"FILE"},
          .takes_many = true,
          .options = {{.name = "decode", .help = "measure packed weights, not their stored codes and scales"},
                      {.name = "inside", .help = "also measure each token, head, expert or row"}},
          .run = run_stats,
          .prepare = prepare_stats,
          .checkpoints_of = models_among_inputs};
}

}  // namespace gpudiff
