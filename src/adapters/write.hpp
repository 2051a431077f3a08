#pragma once

#include "adapters/adapter.hpp"
#include "adapters/matrix.hpp"
#include "models/loaders/live_model.hpp"

namespace gpudiff::adapters {

/// A plain LoRA or DoRA module on its way to a file.
struct lora_module {
  module_path path;
  /// Outputs by rank, and rank by inputs.
  low_rank factors;
  double scale = 1;
  /// A convolution's.
  shape kernel{};
  bool is_transposed = false;
  bool is_embedding = false;
  std::vector<float> magnitudes{};
  /// Of the matrix as the base stores it.
  bool magnitudes_are_of_columns = false;
  /// Its path ends in the name of a parameter, which PEFT reaches through `target_parameters`.
  bool is_parameter = false;
  /// Of a stack, whose factors are laid out as PEFT has them.
  std::uint64_t experts = 1;
  /// The base's loader has said how it is named and turned.
  bool is_settled = false;
};

struct written_adapter {
  /// In F32, and in memory.
  std::vector<tensor> tensors;
  object metadata;
  /// adapter_config.json, for PEFT.
  object config;
};

struct naming {
  dialect wanted;
  /// Without one, PEFT's factors hold their scale.
  bool has_config;
  /// Gives flat names their dots. May be null.
  checkpoint const* base;
  /// That base as it is loaded. May be null.
  live_model const* live;
};

/// Throws for a module that the dialect cannot hold or name.
written_adapter write_adapter(std::vector<lora_module> modules, naming const& rules);

}  // namespace gpudiff::adapters
