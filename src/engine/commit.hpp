#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "formats/layout.hpp"

namespace gpudiff {

struct checkpoint_file {
  std::string path;
  /// Runs the scan and `finish`, and writes nothing.
  bool dry_run;
  /// The size that is known in advance. It is claimed first, and the scan's frames are written after it.
  std::uint64_t known_bytes;
  /// Is told where the frames end, and gives the bytes that the scan did not write. Throwing leaves `path` as it was.
  std::function<std::vector<placed_bytes>(std::uint64_t end)> finish;
};

/// The one path by which checkpoints are written, whole or not at all. It directs the scan's outputs and frames.
void write_checkpoint(engine& runner, scan_plan& scan, checkpoint_file const& target);

}  // namespace gpudiff
