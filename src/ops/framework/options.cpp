#include "ops/framework/options.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/dtype.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "engine/devices.hpp"
#include "formats/checkpoint.hpp"
#include "ops/framework/guards.hpp"

namespace gpudiff {
namespace {

[[noreturn]] void reject(value const& given, std::string_view expected) {
  fail(errc::usage, "expected {}, not {}", expected, to_json(given));
}

std::optional<double> number_in(value const& given) {
  if (given.if_text() == nullptr) return given.if_number();
  std::string_view text = trimmed(given.text());
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  auto const parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size() || !std::isfinite(number))
    return std::nullopt;
  return number;
}

std::uint64_t bytes_given(value const& given) {
  std::string const word = lower_case(plain_text(given));
  std::size_t const end = word.find_last_of("0123456789.") + 1;
  std::string_view const unit = trimmed(std::string_view{word}.substr(end));
  std::size_t const power = unit.empty() ? 0 : std::string_view{"kmgt"}.find(unit[0]) + 1;
  std::string_view const rest = unit.substr(power != 0 ? 1 : 0);
  bool const is_binary = power != 0 && rest == "ib";
  double const bytes = number_in(word.substr(0, end)).value_or(0) * std::pow(is_binary ? 1024 : 1000, power);
  if (!(is_binary || rest.empty() || rest == "b") || bytes < 1 || bytes > 1e18)
    reject(given, "a size, such as 500MB or 2GiB");
  return static_cast<std::uint64_t>(std::llround(bytes));
}

array numbers_in(value const& given) {
  array numbers = given.if_array() != nullptr ? given.items() : value{split(plain_text(given), ',')}.items();
  for (value& item : numbers) item = number_in(item);
  if (numbers.empty() || std::ranges::any_of(numbers, &value::is_null)) reject(given, "numbers, such as 1,2,1");
  return numbers;
}

std::uint64_t whole_number_in(value const& given) {
  std::string const text{trimmed(plain_text(given))};
  std::uint64_t number = 0;
  auto const parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size())
    reject(given, "a whole number, zero or more");
  return number;
}

bool flag_in(value const& given) {
  std::string const word = lower_case(trimmed(plain_text(given)));
  if (word == "true" || word == "yes" || word == "1") return true;
  if (word == "false" || word == "no" || word == "0") return false;
  reject(given, "true or false");
}

std::string choice_in(option_spec const& option, value const& given) {
  std::string word = lower_case(trimmed(given.text()));
  if (contains(option.choices, word)) return word;
  std::vector<std::string> valid = option.choices;
  if (option.kind == option_kind::float_dtype) {
    if (auto const type = parse_float_dtype(word)) return std::string{name_of(*type)};
    valid.insert(valid.begin(), {"f32", "f16", "bf16", "f64", "f8_e4m3", "f8_e5m2"});
  }
  fail(errc::usage, "expected one of {}, not {}{}", join(valid, ", "), to_json(given), suggestion(word, valid));
}

value normalise_one(option_spec const& option, value const& given) {
  constexpr double largest_count = 1 << 20;
  switch (option.kind) {
    case option_kind::flag: return flag_in(given);
    case option_kind::positive_count: {
      double const number = number_in(given).value_or(0);
      if (number < 1 || number > largest_count || number != std::floor(number))
        reject(given, "a whole number from 1 up");
      return static_cast<std::uint64_t>(number);
    }
    case option_kind::number:
      if (!number_in(given)) reject(given, "a number");
      return number_in(given);
    case option_kind::amount: {
      double const number = number_in(given).value_or(-1);
      if (number < 0) reject(given, "a number, zero or more");
      return number;
    }
    case option_kind::numbers: return numbers_in(given);
    case option_kind::whole_number: return whole_number_in(given);
    case option_kind::byte_size: return bytes_given(given);
    case option_kind::choice:
    case option_kind::float_dtype: return choice_in(option, given);
    case option_kind::device:
      if (!parse_device(given.text())) reject(given, "auto, cpu, cuda or cuda:N");
      return lower_case(trimmed(given.text()));
    case option_kind::text:
      if (given.if_text() == nullptr) reject(given, "text");
      return given;
    case option_kind::input_path:
    case option_kind::output_path: break;
  }
  if (given.text().empty() || contains(given.text(), '\0')) reject(given, "a path");
  return given;
}

}  // namespace

std::vector<option_spec> const& common_options() {
  using enum option_kind;
  static std::vector<option_spec> const options{
      {.name = "output",
       .kind = output_path,
       .placeholder = "FILE",
       .help = "the checkpoint to write, or DIR/ for a folder",
       .aliases = {"output_path"},
       .letter = 'o'},
      {.name = "report",
       .kind = output_path,
       .placeholder = "FILE",
       .help = "also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml",
       .repeatable = true},
      {.name = "json", .help = "print the report as JSON"},
      {.name = "all", .help = "print every row of every table"},
      {.name = "include",
       .kind = text,
       .placeholder = "GLOB",
       .help = "only tensors with such names",
       .repeatable = true},
      {.name = "exclude",
       .kind = text,
       .placeholder = "GLOB",
       .help = "leave out tensors with such names",
       .repeatable = true},
      {"root", text, "KEY", "the part of a torch file to read, such as ema; . is all of it"},
      {.name = "parts",
       .kind = choice,
       .placeholder = "WHICH",
       .help = "of a folder: those that its index has loaded, or as stored, whatever the index says",
       .fallback = "loaded",
       .choices = enum_names<part_choice>()},
      {"tables", input_path, "DIR", "more component tables: NAME.txt with lines of `key [d0,d1]`"},
      {"device", device, "DEVICE", "auto, cpu, cuda or cuda:N", "auto"},
      {"threads", positive_count, "N", "threads to use (default: the CPUs that this process may use)"},
      {.name = "force", .help = "go on past the first guard that would refuse, and no other"},
      {.name = "override",
       .kind = choice,
       .placeholder = "GUARD",
       .help = "go on past this guard; a refusal names it",
       .repeatable = true,
       .choices = enum_names<guard>()},
      {.name = "dry_run", .help = "give the report and the size, but write no checkpoint"},
      {.name = "quiet", .help = "no warnings or progress", .letter = 'q'},
      {.name = "verbose", .help = "log the device, bytes and time", .letter = 'v'},
  };
  return options;
}

option_spec align_option(std::string help, std::string_view fallback) {
  return {.name = "align",
          .kind = option_kind::choice,
          .placeholder = "auto|none",
          .help = std::move(help),
          .fallback = fallback,
          .choices = {"auto", "none"}};
}

option_spec shard_size_option() {
  return {"shard_size", option_kind::byte_size, "SIZE",
          "the largest file of weights in an output folder (default: 5GB)"};
}

option_spec rename_option(std::string_view input) {
  return {.name = "rename",
          .kind = option_kind::text,
          .placeholder = "OLD=NEW",
          .help = formatted("rename whole dot-separated parts of {}'s names", input),
          .repeatable = true};
}

std::string flag_of(std::string_view key) { return "--" + replace_all(key, "_", "-"); }

option_spec const* find_option(std::vector<option_spec> const& options, std::string_view key) {
  std::string const wanted = canonical_key(key);
  for (option_spec const& option : options) {
    if (option.name == wanted || contains(option.aliases, wanted)) return &option;
  }
  return nullptr;
}

value normalise(option_spec const& option, value const& given) {
  if (!option.repeatable) return normalise_one(option, given);
  if (given.if_array() == nullptr) return array{normalise_one(option, given)};
  return vector_from<value>(given.items(), [&](value const& item) { return normalise_one(option, item); });
}

}  // namespace gpudiff
