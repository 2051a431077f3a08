#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "formats/checkpoint.hpp"
#include "ops/framework/options.hpp"
#include "report/report.hpp"

namespace gpudiff {

class op_context;
struct job;

/// What an op makes of an exact delta, which holds no weights, among its inputs.
enum class exact_delta_use { refused, described, last_input };

/// All that the command line, the manifest and the runner know of an op.
struct op_spec {
  std::string name;
  std::string summary;
  /// The inputs' names in --help.
  std::vector<std::string> inputs;
  /// The last input may be given any number of times.
  bool takes_many = false;
  bool writes = false;
  /// Besides `common_options`.
  std::vector<option_spec> options{};
  report (*run)(op_context&) = nullptr;
  /// Rewrites other spellings of a job, and checks options against each other.
  void (*prepare)(job&) = nullptr;
  /// For a writing op that needs no --output.
  std::string (*default_output)(job const&) = nullptr;
  /// Whether a job runs no kernel, and so needs no GPU. Null if every job reads values.
  bool (*reads_headers_only)(job const&) = nullptr;
  /// Whether a job passes or fails. Null if none does.
  bool (*is_check)(job const&) = nullptr;
  /// The checkpoints that its inputs stand for now, as given. Null if each stands for itself.
  std::vector<std::string> (*checkpoints_of)(job const&, store const&) = nullptr;
  /// Whether a job reads outside scans, and so gains nothing from a team. Null if none does.
  bool (*runs_alone)(job const&) = nullptr;
  exact_delta_use exact_deltas = exact_delta_use::refused;
  /// It has the options `resume` and `out`. A resumed run always starts it, and it skips by itself what it knows.
  bool keeps_history = false;
  /// `prepare` may take the inputs from options.
  bool has_input_options = false;
  /// It knows Stable Diffusion's components, and so takes `tables`.
  bool reads_tables = false;
  /// No job of it runs a kernel.
  bool ignores_device = false;

  [[nodiscard]] option_spec const* find(std::string_view key) const;
  /// Every op accepts all common options, but offers only those that act on it.
  [[nodiscard]] bool offers(option_spec const& option) const;
};

/// A checked command line.
struct job {
  op_spec const* op = nullptr;
  /// Paths are kept as given, for reports, and are relative to `folder`.
  std::vector<std::string> inputs;
  std::string folder;
  /// Only those that were given, normalised.
  object options;
  /// Where its inputs are found.
  std::shared_ptr<store const> files;

  /// The value given, else the option's default, else null.
  [[nodiscard]] value const& option(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const { return option(name).is_true(); }
  [[nodiscard]] double amount(std::string_view name) const { return option(name).if_number().value_or(0); }
  [[nodiscard]] std::optional<dtype> type_option(std::string_view name) const {
    return dtype_named(option(name).text());
  }

  [[nodiscard]] std::vector<std::string> checkpoints() const {
    return op->checkpoints_of != nullptr ? op->checkpoints_of(*this, *files) : inputs;
  }
  /// The checkpoints that its options name.
  [[nodiscard]] std::vector<std::string> further_inputs() const;
  [[nodiscard]] std::string resolve(std::string_view path) const;
  /// The checkpoint that it writes, as given; empty for a reading op.
  [[nodiscard]] std::string output() const;
  [[nodiscard]] bool writes_folder() const;
  /// Its output and reports, resolved.
  [[nodiscard]] std::vector<std::string> written_paths() const;
};

std::vector<op_spec> const& all_ops();

/// In any letter case. An unknown name is an error that suggests the nearest.
op_spec const& op_named(std::string_view name);

/// A `checkpoints_of` by which a folder that is no model stands for those that it holds.
std::vector<std::string> models_among_inputs(job const& task, store const& files);

/// Whether one of its reports is an HTML page.
bool writes_page(job const& task);

}  // namespace gpudiff
