#pragma once

#include "adapters/adapter.hpp"
#include "ops/framework/context.hpp"

// What `apply`, `delta`, `cast` and `inspect` do for adapters.
namespace gpudiff {

report apply_adapter(op_context& context, std::vector<model> inputs, adapters::adapter updates);

/// For `delta --rank` and `cast`.
std::vector<option_spec> adapter_output_options();
void check_adapter_output_options(job const& task);
bool writes_adapter(job const& task);
report extract_adapter(op_context& context);
report convert_adapter(op_context& context);

/// Null for a model that is no adapter.
value describe_adapter(op_context& context, model const& input);

/// A digest that is equal for two adapters of the same tensors if they scale them alike. Empty for another model.
/// Fingerprint reports store it, so a change to what it covers needs a new version in its prefix.
std::string scaling_of(checkpoint const& index, std::span<tensor const* const> tensors);
/// Whatever `--include` selects. Of a fingerprint report, the one that it has stored.
std::string whole_scaling_of(model const& input);

}  // namespace gpudiff
