#include "engine/commit.hpp"

#include <optional>

namespace gpudiff {

void write_checkpoint(engine& runner, scan_plan& scan, checkpoint_file const& target) {
  std::optional<atomic_file> file;
  if (!target.dry_run) {
    scan.sink = &file.emplace(target.path);
    file->reserve(target.known_bytes);
  }
  std::uint64_t end = target.known_bytes;
  if (scan.frames) {
    scan.frames->append = [&](std::string_view frames) {
      if (file) file->write(end, bytes_in(frames));
      end += frames.size();
    };
  }
  runner.scan(scan);
  std::vector<placed_bytes> const framing = target.finish(end);
  if (!file) return;
  for (placed_bytes const& part : framing) file->write(part.offset, bytes_in(part.bytes));
  runner.watcher().throw_if_stopped();
  file->commit();
}

}  // namespace gpudiff
