#include "report/renderings.hpp"

#include "report/text.hpp"
#include "report/writers.hpp"

namespace gpudiff {

void write_renderings(report const& result, text_sink const& sink) {
  constexpr std::string_view separator{"\0", 1};
  write_json(result.data, sink, result.threads);
  sink(separator);
  write_text(result, {.warnings = true}, sink);
  sink(separator);
  write_html(result, sink);
}

}  // namespace gpudiff
