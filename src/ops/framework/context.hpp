#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "formats/folders/side_files.hpp"
#include "models/model.hpp"
#include "ops/framework/guards.hpp"
#include "ops/framework/model_cache.hpp"
#include "ops/framework/op.hpp"

namespace gpudiff {

/// Which inputs --include and --exclude apply to.
enum class selection { all_inputs, last_input, none };

/// What an op works with: its job, an engine, its inputs and a place for warnings.
class op_context {
 public:
  op_context(job const& task, engine& runner, open_options options, model_cache& models);

  [[nodiscard]] job const& task() const { return task_; }
  [[nodiscard]] engine& runner() const { return runner_; }
  [[nodiscard]] store const& inputs() const { return *options_.files; }

  /// Opens all inputs and selects their tensors. An --include that matches none in any of them is an error.
  std::vector<model> open_inputs(selection filtered = selection::all_inputs, view wanted = view::stored);

  /// One of many, for an op that keeps none of them open. The op checks by itself that its files did not change.
  [[nodiscard]] model open_briefly(std::string const& path, std::shared_ptr<store const> files) const;

  /// For the inputs that are opened from now on.
  void choose_parts(part_choice parts) { options_.parts = parts; }
  void choose_root(std::string root) { options_.root = std::move(root); }

  /// One that an option names, decoded and with all of its tensors.
  model open_option(std::string const& option);
  /// Shows a view of an input with all of its tensors, and warns of what its readers found.
  void show(model& input, view wanted);
  /// Throws if the job would overwrite it.
  void refuse_as_output(input_file const& file) const;

  /// The tensors that --include and --exclude leave.
  std::vector<tensor const*> select(checkpoint const& index);
  void require_includes_matched() const;

  /// What lies beside an input's weights.
  [[nodiscard]] side_listing list_beside(model const& input) const;
  /// Those of them with `wanted` names, which the result then depends on.
  std::vector<side_file> open_side_files(model const& input, bool (*wanted)(std::string const&));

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
  [[nodiscard]] model open(std::string const& path, open_options const& options, bool is_base) const;
  void adopt(model& input, view wanted);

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
