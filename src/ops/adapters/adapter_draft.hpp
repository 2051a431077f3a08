#pragma once

#include "adapters/extract.hpp"
#include "adapters/write.hpp"
#include "ops/framework/writing.hpp"

namespace gpudiff {

adapters::rank_rule rank_rule_of(job const& task);
adapters::dialect dialect_for(job const& task, adapters::dialect otherwise);

/// The modules of a new adapter, and how much of each it keeps.
class adapter_draft {
 public:
  void add(adapters::lora_module module, adapters::approximation found);
  /// What a PEFT config says besides the modules.
  void keep_settings(value const& config);

  [[nodiscard]] bool empty() const { return modules_.empty(); }
  [[nodiscard]] double whole() const { return whole_; }

  /// `base` and its `live` view give names, and may be null.
  report write(op_context& context, std::vector<model> const& inputs, adapters::dialect wanted, checkpoint const* base,
               live_model const* live, dtype type, output_request request);

 private:
  std::vector<adapters::lora_module> modules_;
  std::vector<array> rows_;
  object settings_;
  double kept_ = 0;
  double whole_ = 0;
};

}  // namespace gpudiff
