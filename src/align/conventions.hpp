#pragma once

#include <span>
#include <string>
#include <vector>

namespace gpudiff {

/// A name as PEFT saves it: without the adapter's name `default`, which a live model has.
std::string without_adapter_name(std::string const& name);

/// A name as torch's older weight_norm and spectral_norm spell it: `weight_g` for `parametrizations.weight.original0`.
std::string without_parametrization(std::string const& name);

/// A name after both of those, without wrapper prefixes, with `weight` and `bias` for `gamma` and `beta`.
std::string plain_name(std::string const& name);

struct name_match {
  std::size_t a;
  std::size_t b;
};

/// Matches names whose plain forms are equal, and are the only one of that form on each side.
std::vector<name_match> match_plain_names(std::span<std::string const> a, std::span<std::string const> b);

}  // namespace gpudiff
