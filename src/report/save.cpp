#include "report/save.hpp"

#include "core/atomic_file.hpp"
#include "core/paths.hpp"
#include "report/text.hpp"

namespace gpudiff {

void require_report_format(std::string const& path) {
  std::string const extension = extension_of(path);
  if (extension != ".json" && extension != ".txt") {
    fail(errc::usage, "{}: cannot tell what kind of report to write; end its name in .json or .txt", path);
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
  if (extension_of(path) == ".json") {
    write_json(result.data, sink);
  } else {
    write_text(result, {.all_rows = true, .warnings = true}, sink);
  }
  file.append(pending);
  file.commit();
}

}  // namespace gpudiff
