#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/store.hpp"
#include "ops/framework/op.hpp"

namespace gpudiff {

/// A job's output, unless it is a dry run, and its reports.
std::vector<std::string> files_written(job const& task);

/// What its inputs stand for, or where that cannot be told, the inputs.
std::vector<std::string> checkpoints_read(job const& task);

/// The file itself, or those in an output folder.
std::vector<std::string> files_at(std::string const& written);

/// Holds every path that a run writes against the files of its inputs, whether or not those can or need be read.
class input_guard {
 public:
  /// `writer` is the caller's number for the job that writes it.
  void add_written(std::string const& path, std::size_t writer = 0);

  /// Throws if a written file belongs to one of the job's inputs, unless the job `waits_for` its writer.
  void check(job const& reader, std::function<bool(std::size_t writer)> const& waits_for = {}) const;

 private:
  /// A file that exists, and could be part of a model.
  struct target {
    std::string path;
    /// Where the name lies, even if it is a link.
    std::string place;
    file_status status;
    bool is_report;
    std::size_t writer;
  };

  void add_file(std::string const& path, bool is_report, std::size_t writer);
  static target const* part_of(job const& reader, std::string const& input, std::vector<target const*> candidates);

  std::vector<target> targets_;
};

}  // namespace gpudiff
