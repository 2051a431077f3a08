#include "report/writers.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "core/text.hpp"
#include "report/printable.hpp"

namespace gpudiff {
namespace {

std::string labels_text(object const& labels) {
  std::vector<std::string> pairs;
  for (auto const& [name, content] : labels) {
    std::string const text = replace_all(replace_all(printable(plain_text(content)), "\\", "\\\\"), "\"", "\\\"");
    pairs.push_back(formatted("{}=\"{}\"", name, text));
  }
  return pairs.empty() ? "" : "{" + join(pairs, ",") + "}";
}

/// The collector joins all files of its folder, so each job needs labels of its own.
std::vector<gauge> gauges_of_any_job(report const& result) {
  std::vector<std::string> inputs;
  for (value const& input : result.data["models"].items()) inputs.push_back(input["path"].text());
  object const labels{{"op", result.data["op"]}, {"inputs", join_some(inputs, 2)}};
  return {{"gpudiff_check_failed", "1 if a check that was asked for failed.", labels, result.check_failed ? 1.0 : 0.0},
          {"gpudiff_warnings", "The warnings of the job.", labels, static_cast<double>(result.warnings.size())}};
}

}  // namespace

void write_prometheus(report const& result, text_sink const& sink) {
  std::vector<gauge> gauges = result.gauges ? result.gauges() : gauges_of_any_job(result);
  std::ranges::stable_sort(gauges, [](gauge const& a, gauge const& b) { return a.name < b.name; });
  std::string_view described;
  for (gauge const& entry : gauges) {
    if (entry.name != described) sink(formatted("# HELP {0} {1}\n# TYPE {0} gauge\n", entry.name, entry.help));
    described = entry.name;
    sink(formatted("{}{} {}\n", entry.name, labels_text(entry.labels), entry.number));
  }
}

}  // namespace gpudiff
