#pragma once

#include <string>

#include "core/value.hpp"

namespace gpudiff {

/// components/names.json.
value const& names_table();

/// A name as PEFT saves it: without the adapter's name `default`, which a live model has.
std::string without_adapter_name(std::string const& name);

/// A name as torch's older weight_norm and spectral_norm spell it: `weight_g` for `parametrizations.weight.original0`.
std::string without_parametrization(std::string const& name);

/// Less `_orig_mod` and the other parts that wrap any module, and less the adapter's name.
std::string without_wrappers(std::string const& name);

/// Whether its first part is one that may wrap a whole model, as `module` and `bert` do.
bool starts_with_prefix(std::string const& name);

/// A name after all of those, without wrapper prefixes, with `weight` and `bias` for `gamma` and `beta`.
std::string plain_name(std::string const& name);

/// Likewise for a module as an adapter names it, where an underscore may stand for a dot. It has underscores alone.
std::string plain_module_name(std::string const& name);

bool is_head(std::string const& name);
/// Whether it has a row for each token.
bool is_head_or_embedding(std::string const& name);

}  // namespace gpudiff
