#pragma once

#include <string>
#include <vector>

#include "adapters/module_patterns.hpp"
#include "formats/checkpoint.hpp"

namespace gpudiff::adapters {

/// PEFT's or mlx-lm's adapter_config.json, or what diffusers keeps of it in a file's metadata for one part of a
/// pipeline.
class peft_settings {
 public:
  /// `part` is "unet" or the like.
  peft_settings(checkpoint const& index, std::string const& part);

  [[nodiscard]] bool exist() const { return !config_.empty(); }
  /// If not, the first of the problems says why.
  [[nodiscard]] bool is_readable() const { return is_readable_; }
  [[nodiscard]] bool is_rank_stabilised() const { return is_rank_stabilised_; }
  [[nodiscard]] bool is_transposed() const { return is_transposed_; }
  [[nodiscard]] bool is_of_mlx() const {
    return config_.find("lora_parameters") != nullptr || config_.find("fine_tune_type") != nullptr;
  }
  /// mlx-lm's, which does not depend on the rank.
  [[nodiscard]] std::optional<double> fixed_scale() const { return config_["lora_parameters"]["scale"].if_number(); }
  [[nodiscard]] bool keeps_ties() const { return config_["ensure_weight_tying"].is_true(); }
  [[nodiscard]] value const& parameter_targets() const { return config_["target_parameters"]; }
  [[nodiscard]] bool has_parameters() const { return parameter_targets().is_set(); }
  /// Whether `target_parameters` names this tensor.
  [[nodiscard]] bool targets_parameter(std::string const& name) const;
  /// Whether the tensor lies in one of `modules_to_save`.
  [[nodiscard]] bool saves_whole(std::string const& name) const;
  /// Before PEFT 0.19, the factors of all stacks were those of gpt-oss's, which are stored inputs by outputs.
  [[nodiscard]] bool turns_stacks() const;
  /// The rows of a module that were trained whole, in the order that they are stored.
  [[nodiscard]] std::vector<std::uint64_t> trained_rows(std::string const& module) const;
  /// All that decides the scales.
  [[nodiscard]] std::string scaling() const;
  [[nodiscard]] std::optional<double> alpha_of(std::string const& module) const;
  [[nodiscard]] std::optional<double> rank_of(std::string const& module) const;
  /// What could not be read, and the variants that it asks for and gpudiff cannot compute.
  [[nodiscard]] std::vector<std::string> const& problems() const { return problems_; }

 private:
  module_patterns patterns_in(char const* key);
  /// Of one that is absent, PEFT's default.
  std::optional<double> number_in(char const* key);
  bool flag_in(char const* key);
  void find_unknown_variants();

  object config_;
  std::vector<std::string> problems_;
  std::optional<double> alpha_, rank_;
  module_patterns alphas_, ranks_;
  bool is_readable_ = true, is_rank_stabilised_ = false, is_transposed_ = false;
};

}  // namespace gpudiff::adapters
