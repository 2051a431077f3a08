#include "report/save.hpp"

#include <filesystem>
#include <utility>

#include "core/text.hpp"
#include "io/atomic_file.hpp"
#include "io/file_lock.hpp"
#include "io/local_store.hpp"
#include "io/paths.hpp"
#include "report/text.hpp"
#include "report/writers.hpp"
#include "report/xlsx/workbook.hpp"

namespace gpudiff {
namespace {

/// A link is followed even if its workbook is yet to be made.
std::string workbook_behind(std::string const& path) {
  std::error_code is_no_link;
  std::string const target = std::filesystem::read_symlink(path, is_no_link).string();
  return is_no_link ? path : canonical_path(join_path(parent_of(path), target));
}

void add_to_workbook(table const& sheet, std::string const& path, repeated_rows repeats,
                     std::atomic<bool> const& stop) {
  writer_lock const turn{path, stop};
  // A spreadsheet program takes no such lock, so look again just before the rename.
  for (int attempt = 0; attempt < 20; ++attempt) {
    std::optional<file_status> const before = status_of(path);
    atomic_file file{path};
    file.append(workbook_with(*local_store(), path, sheet, repeats));
    if (status_of(path) == before) return file.commit();
  }
  fail(errc::io, "{}: another program keeps changing this workbook, so nothing was added", path);
}

}  // namespace

report_kind kind_of_report(std::string const& path) {
  std::string const extension = extension_of(path);
  if (auto const kind = enum_named<report_kind>(extension == ".htm" ? ".html" : extension)) return *kind;
  fail(errc::usage, "{}: cannot tell what kind of report to write; end its name in one of {}", path,
       join(enum_names<report_kind>(), ", "));
}

void save_report(report const& result, std::string const& path, repeated_rows repeats, std::atomic<bool> const& stop) {
  report_kind const kind = kind_of_report(path);
  if (kind == report_kind::workbook) return add_to_workbook(result.sheet(), workbook_behind(path), repeats, stop);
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
    case report_kind::workbook: break;
    case report_kind::page: write_html(result, sink); break;
    case report_kind::text: write_text(result, {.all_rows = true, .warnings = true}, sink); break;
    case report_kind::markdown: write_markdown(result, sink); break;
    case report_kind::prometheus: write_prometheus(result, sink); break;
    case report_kind::junit: write_junit(result, sink); break;
  }
  file.append(pending);
  file.commit();
}

}  // namespace gpudiff
