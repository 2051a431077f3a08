#include "report/save.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/contains.hpp"
#include "io/atomic_file.hpp"
#include "io/local_store.hpp"
#include "io/paths.hpp"
#include "report/csv.hpp"
#include "report/html.hpp"
#include "report/text.hpp"
#include "report/workbook.hpp"

namespace gpudiff {

void require_report_format(std::string const& path) {
  constexpr std::array known{".json", ".txt", ".csv", ".xlsx", ".html", ".htm"};
  if (!contains(known, extension_of(path))) {
    fail(errc::usage, "{}: cannot tell what kind of report to write; end its name in .json, .csv, .xlsx, .html or .txt",
         path);
  }
}

void save_report(report const& result, std::string const& path) {
  require_report_format(path);
  atomic_file file{path};
  constexpr std::size_t flush_bytes = 1 << 16;
  std::string pending;
  text_sink const sink = [&](std::string_view text) {
    pending += text;
    if (pending.size() >= flush_bytes) file.append(std::exchange(pending, {}));
  };
  std::string const extension = extension_of(path);
  if (extension == ".json") {
    write_json(result.data, sink, result.threads);
  } else if (extension == ".txt") {
    write_text(result, {.all_rows = true, .warnings = true}, sink);
  } else if (extension == ".csv") {
    write_csv(result.sheet(), sink);
  } else if (extension == ".xlsx") {
    file.append(workbook_with(*local_store(), path, result.sheet()));
  } else {
    write_html(result, sink);
  }
  file.append(pending);
  file.commit();
}

}  // namespace gpudiff
