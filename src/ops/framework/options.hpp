#pragma once

#include <string>
#include <vector>

#include "core/value.hpp"

namespace gpudiff {

enum class option_kind {
  flag,
  positive_count,
  number,
  amount,        ///< a finite number, zero or more
  numbers,       ///< a list, or text with commas
  whole_number,  ///< zero or more
  byte_size,     ///< such as 500MB
  text,
  choice,
  float_dtype,
  device,
  input_path,
  output_path,
};

/// The one declaration of an option. The command line, --help, the manifest check and the JSON Schema come from it.
struct option_spec {
  std::string name;  ///< as in a manifest; the command line has `-` for `_`
  option_kind kind = option_kind::flag;
  std::string placeholder{};
  std::string help{};
  value fallback{};
  bool repeatable = false;
  /// For a dtype, the words that are allowed besides dtypes.
  std::vector<std::string> choices{};
  std::vector<std::string> aliases{};
  char letter = '\0';
  /// It names a further input, which guards, resuming and the order of jobs must know of.
  bool is_checkpoint = false;
};

/// The options of every op.
std::vector<option_spec> const& common_options();

/// Options that several ops have.
option_spec align_option(std::string help, std::string_view fallback);
option_spec shard_size_option();
option_spec rename_option(std::string_view input);

/// `--dry-run` for `dry_run`.
std::string flag_of(std::string_view key);

option_spec const* find_option(std::vector<option_spec> const& options, std::string_view key);

/// Checks a value and gives it its one spelling: a list if repeatable, a number for "1e-5", "BF16" for "bfloat16".
value normalise(option_spec const& option, value const& given);

}  // namespace gpudiff
