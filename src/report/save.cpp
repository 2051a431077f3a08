#include "report/save.hpp"

#include <utility>

#include "core/text.hpp"
#include "io/atomic_file.hpp"
#include "io/local_store.hpp"
#include "io/paths.hpp"
#include "report/csv.hpp"
#include "report/html.hpp"
#include "report/junit.hpp"
#include "report/prometheus.hpp"
#include "report/text.hpp"
#include "report/workbook.hpp"

namespace gpudiff {

report_kind kind_of_report(std::string const& path) {
  std::string const extension = extension_of(path);
  if (auto const kind = enum_named<report_kind>(extension == ".htm" ? ".html" : extension)) return *kind;
  fail(errc::usage, "{}: cannot tell what kind of report to write; end its name in one of {}", path,
       join(enum_names<report_kind>(), ", "));
}

void save_report(report const& result, std::string const& path) {
  report_kind const kind = kind_of_report(path);
  atomic_file file{path};
  constexpr std::size_t flush_bytes = 1 << 16;
  std::string pending;
  text_sink const sink = [&](std::string_view text) {
    pending += text;
    if (pending.size() >= flush_bytes) file.append(std::exchange(pending, {}));
  };
  switch (kind) {
    case report_kind::json: write_json(result.data, sink, result.threads); break;
    case report_kind::csv: write_csv(result.sheet(), sink); break;
    case report_kind::workbook: file.append(workbook_with(*local_store(), path, result.sheet())); break;
    case report_kind::page: write_html(result, sink); break;
    case report_kind::text: write_text(result, {.all_rows = true, .warnings = true}, sink); break;
    case report_kind::prometheus: write_prometheus(result, sink); break;
    case report_kind::junit: write_junit(result, sink); break;
  }
  file.append(pending);
  file.commit();
}

}  // namespace gpudiff
