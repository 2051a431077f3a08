#include "engine/write/commit.hpp"

#include "io/paths.hpp"

namespace gpudiff {

checkpoint_writer::checkpoint_writer(engine& runner, output_target target, std::span<weights_file const> files,
                                     std::span<side_file const> side_files)
    : runner_{runner}, target_{std::move(target)}, end_{files[0].known_bytes} {
  if (target_.dry_run) return;
  if (!names_folder(target_.path)) {
    sinks_ = {&file_.emplace(target_.path)};
    file_->limit_access(target_.readers);
    file_->reserve(end_);
    return;
  }
  folder_.emplace(target_.path);
  for (weights_file const& file : files)
    sinks_.push_back(&folder_->add(file.name, file.known_bytes, file.tensor_bytes, target_.readers));
  for (side_file const& side : side_files) {
    output_file& file = folder_->add(side.name, 0, side.bytes, side.readers);
    side.where.for_each_piece(side.bytes, [&](std::uint64_t offset, byte_view piece) {
      runner_.watcher().throw_if_stopped();
      file.write(offset, piece);
    });
  }
}

void checkpoint_writer::append_frames(std::string_view frames) {
  if (!sinks_.empty() && !frames.empty()) sinks_[0]->write(end_, bytes_in(frames));
  end_ += frames.size();
}

void checkpoint_writer::complete(std::size_t file, std::vector<placed_bytes> const& framing) {
  if (sinks_.empty()) return;
  for (placed_bytes const& part : framing) sinks_[file]->write(part.offset, bytes_in(part.bytes));
  if (folder_) folder_->seal(file);
}

void checkpoint_writer::commit() {
  if (sinks_.empty()) return;
  runner_.watcher().throw_if_stopped();
  if (file_) {
    file_->commit();
  } else if (folder_) {
    folder_->commit(runner_.watcher().stop_requested);
  }
}

}  // namespace gpudiff
