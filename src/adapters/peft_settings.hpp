#pragma once

#include <regex>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"

namespace gpudiff::adapters {

/// PEFT's adapter_config.json, or what diffusers keeps of it in a file's metadata for one part of a pipeline.
class peft_settings {
 public:
  /// `part` is "unet" or the like.
  peft_settings(checkpoint const& index, std::string const& part);

  [[nodiscard]] bool exist() const { return !config_.empty(); }
  [[nodiscard]] value const& operator[](std::string_view key) const { return config_[key]; }
  [[nodiscard]] std::optional<double> alpha_of(std::string const& module) const;
  [[nodiscard]] std::optional<double> rank_of(std::string const& module) const;
  /// The variants that it asks for and gpudiff cannot compute.
  [[nodiscard]] std::vector<std::string> const& problems() const { return problems_; }

 private:
  using pattern_list = std::vector<std::pair<std::regex, value>>;

  pattern_list patterns_in(char const* key);
  void find_unknown_variants();

  object config_;
  std::vector<std::string> problems_;
  pattern_list alphas_;
  pattern_list ranks_;
};

}  // namespace gpudiff::adapters
