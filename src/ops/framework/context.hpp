#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "ops/framework/guards.hpp"
#include "ops/framework/model_cache.hpp"
#include "ops/framework/op.hpp"
#include "weights/decode.hpp"

namespace gpudiff {

/// An input of a job.
struct model {
  std::string path;  ///< as given
  /// In the view that the op asked for: one of the next two.
  std::shared_ptr<checkpoint const> index;
  std::shared_ptr<checkpoint const> stored;
  decoded_model decoded;
  /// Those that --include and --exclude leave, in natural order.
  std::vector<tensor const*> tensors;

  /// Whether any stored tensors are not the weights that they seem.
  [[nodiscard]] bool is_packed() const { return decoded.index != stored; }
  [[nodiscard]] std::uint64_t parameters() const;
  [[nodiscard]] std::uint64_t bytes() const;
};

/// Which inputs --include and --exclude apply to.
enum class selection { all_inputs, last_input, none };

/// Whether a packed weight is its stored parts, or one tensor of the values that they stand for.
enum class view { stored, decoded };

/// What an op works with: its job, an engine, its inputs and a place for warnings.
class op_context {
 public:
  op_context(job const& task, engine& runner, open_options options, model_cache& models);

  [[nodiscard]] job const& task() const { return task_; }
  [[nodiscard]] engine& runner() const { return runner_; }
  [[nodiscard]] store const& inputs() const { return *options_.files; }

  /// Opens all inputs and selects their tensors. An --include that matches none in any of them is an error.
  std::vector<model> open_inputs(selection filtered = selection::all_inputs, view wanted = view::stored);

  /// One that an option names, decoded and with all of its tensors.
  model open_further(std::string const& path);

  /// Of an input that was opened as it is stored.
  model decoded_view_of(model input);

  /// For an op that opens checkpoints as it goes, and judges their damage and their changes itself.
  std::shared_ptr<checkpoint const> open_for_checking(std::string const& path, std::string const& root);
  /// The tensors that --include and --exclude leave.
  std::vector<tensor const*> select(checkpoint const& index);
  void require_includes_matched() const;

  /// Reads a small file that the result depends on, such as a table.
  std::string read_side_file(std::string const& path);

  /// For a file that is read later, or in pieces.
  void adopt(std::shared_ptr<input_file const> const& file);

  void warn(std::string message);

  /// Throws unless the guard is overridden or this is a dry run, which turn the refusal into a warning.
  void refuse(guard met, std::string const& problem, remedy_pattern remedy) {
    warn(guards_.pass(met, problem, remedy));
  }
  [[nodiscard]] guard_overrides& guards() { return guards_; }

  /// Throws if an input changed since it was opened.
  void require_inputs_unchanged() const;

  /// Every file of every input opened so far.
  [[nodiscard]] std::vector<std::shared_ptr<input_file const>> const& files() const { return files_; }
  [[nodiscard]] std::vector<std::string> const& warnings() const { return warnings_; }
  /// The names of the parts of those inputs that hold tensors and were not read.
  [[nodiscard]] std::vector<std::string> const& unread() const { return unread_; }

 private:
  void adopt(model const& input, view wanted);
  void adopt_decoding(model const& input);
  void refuse_as_output(input_file const& file) const;

  job const& task_;
  guard_overrides guards_{task_};
  engine& runner_;
  open_options options_;
  model_cache& models_;
  std::vector<std::string> unmatched_includes_;
  std::optional<std::string> example_name_;
  bool has_selected_ = false;
  std::vector<std::pair<std::string, file_status>> existing_outputs_;
  std::vector<std::shared_ptr<input_file const>> files_;
  std::vector<std::string> warnings_;
  std::set<std::string> warned_;
  std::vector<std::string> unread_;
};

/// The `path`, `format` and `unread` that every report has for each input.
object describe_model(model const& input);
array describe_models(std::vector<model> const& inputs);

/// `name`, `dtype` and `shape`.
object describe_tensor(tensor_header const& entry);

}  // namespace gpudiff
