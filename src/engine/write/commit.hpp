#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "formats/folders/side_files.hpp"
#include "formats/layout.hpp"
#include "io/atomic_file.hpp"
#include "io/atomic_folder.hpp"

namespace gpudiff {

struct output_target {
  /// With a trailing slash, a folder.
  std::string path;
  /// Everything is computed, and nothing written.
  bool dry_run = false;
  /// Of its weights.
  file_readers readers{};
};

struct weights_file {
  /// Within a folder.
  std::string name;
  /// The size that is known in advance. It is claimed first, and a scan's frames are written after it.
  std::uint64_t known_bytes;
  /// Of those, what scans write.
  std::uint64_t tensor_bytes;
};

/// The one path by which checkpoints are written. Without a `commit`, the target stays as it was.
class checkpoint_writer {
 public:
  /// Only a folder has several files, or side files.
  checkpoint_writer(engine& runner, output_target target, std::span<weights_file const> files,
                    std::span<side_file const> side_files);

  /// Null in a dry run.
  [[nodiscard]] output_file* sink(std::size_t file) const { return sinks_.empty() ? nullptr : sinks_[file]; }
  /// Writes at the end of the first file.
  void append_frames(std::string_view frames);
  [[nodiscard]] std::uint64_t end_of_frames() const { return end_; }

  /// For the bytes that the scans did not write, once they have ended.
  void complete(std::size_t file, std::vector<placed_bytes> const& framing);
  void commit();

 private:
  engine& runner_;
  output_target target_;
  std::optional<atomic_file> file_;
  std::optional<atomic_folder> folder_;
  std::vector<output_file*> sinks_;
  std::uint64_t end_;
};

}  // namespace gpudiff
