#include "rules/record.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "core/error.hpp"

namespace gpudiff::audit {
namespace {

constexpr std::uint64_t record_format = 1;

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
  double real() { return next().if_number().value_or(std::numeric_limits<double>::infinity()); }

 private:
  std::span<value const> rest_;
};

value tensor_row(tensor_figures const& t, std::optional<tensor_step> const& step) {
  array row{t.name, name_of(t.type), t.dims, t.nan, t.inf, t.zeros, t.min, t.max, t.rms};
  if (step) row.insert(row.end(), {step->changed, step->rmse, step->max_abs, step->cosine});
  return row;
}

void read_tensor_row(value const& stored, record& entry) {
  fields row{stored};
  tensor_figures t{row.next().text(), dtype_named(row.next().text()).value_or(dtype::f32)};
  for (value const& size : row.next().items()) t.dims.push_back(size.if_count().value_or(0));
  for (std::uint64_t* count : {&t.nan, &t.inf, &t.zeros}) *count = row.count();
  for (double* real : {&t.min, &t.max, &t.rms}) *real = row.real();
  entry.figures.tensors.push_back(std::move(t));
  entry.moves.push_back(row.has_more() ? std::optional{tensor_step{row.count(), row.real(), row.real(), row.real()}}
                                       : std::nullopt);
}

}  // namespace

bool record::is_good() const {
  return std::none_of(findings.begin(), findings.end(), [](finding const& found) { return found.is_error(); });
}

value to_value(record const& entry) {
  array findings;
  for (finding const& found : entry.findings)
    findings.emplace_back(array{name_of(found.rule), found.tensor, found.message});
  array tensors;
  for (std::size_t i = 0; i < entry.figures.tensors.size(); ++i)
    tensors.push_back(tensor_row(entry.figures.tensors[i], entry.moves[i]));
  object stored{{"format", record_format},
                {"path", entry.figures.path},
                {"container", entry.format ? name_of(*entry.format) : ""},
                {"stamp", entry.stamp},
                {"previous", entry.previous},
                {"problem", entry.figures.problem},
                {"digest", entry.figures.digest}};
  stored.add("findings", std::move(findings));
  stored.add("tensors", std::move(tensors));
  return stored;
}

record record_from(value const& stored) {
  if (stored["format"].if_count() != record_format)
    fail(errc::unsupported, "its format is not one that this gpudiff knows");
  record entry{.figures = {stored["path"].text(), stored["problem"].text(), stored["digest"].text()},
               .format = enum_named<file_format>(stored["container"].text()),
               .stamp = stored["stamp"].text(),
               .previous = stored["previous"].text()};
  for (value const& row : stored["tensors"].items()) read_tensor_row(row, entry);
  for (value const& stored_finding : stored["findings"].items()) {
    fields row{stored_finding};
    finding& found = entry.findings.emplace_back();
    std::optional<rule> const broken = enum_named<rule>(row.next().text());
    if (!broken) fail(errc::unsupported, "it names a rule that this gpudiff does not know");
    found.rule = *broken;
    if (std::string const* name = row.next().if_text()) found.tensor = *name;
    found.message = row.next().text();
  }
  return entry;
}

}  // namespace gpudiff::audit
