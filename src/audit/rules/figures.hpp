#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/rules/finding.hpp"
#include "core/hash.hpp"
#include "core/shape.hpp"

// What an audit measures. The rules see nothing else.
namespace gpudiff::audit {

/// Of one tensor's values; the real numbers are over the finite ones.
struct tensor_figures {
  std::string name;
  dtype type = dtype::f32;
  shape dims{};
  std::uint64_t nan = 0, inf = 0, zeros = 0;
  double min = 0, max = 0, rms = 0;
  bool has_positive_infinity = false;
  /// Of each expert, in a stack of them or of their moments.
  std::vector<double> expert_rms{};
  /// Of a model's float weight. It is not stored.
  std::optional<hash128> digest{};
  /// What `note_roles` found, since the rules ask many times.
  std::optional<bool> known_volatile{}, known_average{};

  [[nodiscard]] std::uint64_t count() const { return element_count(dims); }
  [[nodiscard]] double largest() const { return -min > max ? -min : max; }
};

/// How the experts of a stack, or the rows of an embedding, moved.
struct part_steps {
  /// How many are unrelated to their former values while the rest are not, and how many of those kept half their size.
  std::uint64_t unrelated = 0, replaced = 0;
  /// The rms of the largest step.
  double largest = 0;
  std::uint64_t first_unrelated = 0, place_of_largest = 0;
  /// The 90th percentile, among those that moved.
  double large = 0;
};

/// How a tensor moved from its baseline.
struct tensor_step {
  std::uint64_t changed = 0;
  double rmse = 0, max_abs = 0;
  double cosine = 1;
  /// The longest run of zeros where the baseline had other values, in elements.
  std::uint64_t zero_run_start = 0, zero_run_length = 0;
  part_steps parts{};
};

/// Parallel to a checkpoint's tensors; empty where the baseline has no such tensor.
using steps = std::vector<std::optional<tensor_step>>;

/// The losses that were logged since the save before.
struct loss_log {
  /// Of one entry, and of the loss that stands for them all.
  double scatter, noise;
  /// The highest that two in a row reached.
  double peak;
  double last;
};

/// What the trainer wrote down, besides its step and loss.
struct trainer_record {
  /// In reinforcement learning and in a GAN, the loss is no measure of quality.
  bool is_loss_a_quality = true;
  /// It is judged in the place of the loss, and `log` is then of its negative.
  std::optional<double> reward{};
  std::optional<loss_log> log{};
  std::optional<double> evaluation_loss{};
  /// An accuracy or the like, from the same evaluation.
  std::optional<double> score{};
  /// That evaluation was shortly before the save.
  bool is_evaluation_recent = true;
  /// The steps that its optimizers, schedulers and batch norms have counted.
  std::map<std::string, double> counters{};
  std::optional<double> loss_scale{};
  /// The lowest of Adam's beta2.
  std::optional<double> second_moment_decay{};
};

/// The tensors that one rank wrote to a file of its own.
struct rank_share {
  std::string fingerprint;
  std::uint64_t bytes = 0;
};

/// What a save's names, shapes and configs say of it. It is not stored.
struct expectations {
  std::vector<finding> broken{};
  /// Tensors whose values must be equal.
  std::vector<std::pair<std::string, std::string>> ties{};
  std::vector<std::uint64_t> vocabulary_sizes{};
  /// The loaders' table has its class.
  bool is_known = false;
};

struct checkpoint_figures {
  std::string path;
  /// Why it cannot be read, if it cannot.
  std::string problem{};
  /// Of the float weights alone: a step counter must not hide a duplicate.
  std::string digest{};
  std::vector<tensor_figures> tensors{};  ///< in natural order
  std::vector<tensor_figures> optimizer{};
  /// ZIP records that do not match their checksums, each with the tensor that it holds.
  std::vector<std::pair<std::optional<std::string>, std::string>> wrong_checksums{};
  /// From its own record, else from its name.
  std::optional<double> step{};
  /// The training loss near that step, where the trainer saved it. It may be NaN or infinite.
  std::optional<double> loss{};
  /// Signed sums of a sample of its matrices: sketches lie about as far apart as their checkpoints, in proportion.
  /// Always finite. Empty without a matrix, and in a history that 0.1.0 stored.
  std::vector<double> sketch{};
  trainer_record trainer{};
  /// By the file's name within the save.
  std::map<std::string, rank_share> shares{};
  expectations expected{};
};

/// Null if it has no such tensor.
tensor_figures const* find_figures(checkpoint_figures const* figures, std::string const& name);
/// Likewise, and quicker where it is at the same position, as it is from one save to the next.
tensor_figures const* find_figures(checkpoint_figures const* figures, std::string const& name, std::size_t position);

// What a tensor is for, as far as its name and shape tell.

/// Running statistics, scales, counters and codebooks follow the data, not the optimizer, and may jump.
bool is_volatile(tensor_figures const& t);

/// A moving average of the weights, or a copy that is renewed now and then.
bool is_average(tensor_figures const& t);
/// Such a copy: a target network.
bool is_target(std::string const& name);

void note_roles(std::vector<tensor_figures>& tensors);

/// Whether a list of `audit` in components/names.json has a piece of this name.
bool is_listed_as(std::string_view list, std::string const& name);

enum class moment_kind { none, first, second };
moment_kind kind_of_moment(std::string const& name);

/// A token's row may be added where a config gives the new size.
bool has_grown_vocabulary(tensor_figures const& before, tensor_figures const& now, expectations const& expected);

/// The positions of the tensors that stand for the whole model: its matrices, without their averages if it has others.
std::vector<std::size_t> model_matrices(std::vector<tensor_figures> const& tensors);

}  // namespace gpudiff::audit
