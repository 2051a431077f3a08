#include "cli/arguments.hpp"

// Commas belong to file names and patterns, and std::regex overflows the stack on a long argument.
#define CXXOPTS_VECTOR_DELIMITER '\0'
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

[[noreturn]] void fail_unknown(std::string const& argument, std::vector<option_spec> const& options) {
  std::vector<std::string> flags{"--help", "--version"};
  for (option_spec const& option : options) flags.push_back(flag_of(option.name));
  fail(errc::usage, "unknown option '{}'; did you mean '{}'?", argument, nearest(argument, flags));
}

/// Gives every option its one long spelling, with its value as the next argument, which is all that cxxopts is told of.
std::vector<std::string> respell(std::vector<std::string> const& arguments, std::vector<option_spec> const& options) {
  std::vector<std::string> named{"gpudiff"};
  std::vector<std::string> positional{"--"};
  for (auto next = arguments.begin(); next != arguments.end(); ++next) {
    std::string const& argument = *next;
    if (argument == "--") {
      positional.insert(positional.end(), next + 1, arguments.end());
      break;
    }
    if (!argument.starts_with('-') || argument == "-") {
      positional.push_back(argument);
      continue;
    }
    bool const is_long = argument.starts_with("--");
    std::size_t const end = is_long ? argument.find('=') : 2;
    auto const by_letter =
        std::find_if(options.begin(), options.end(), [&](option_spec const& o) { return o.letter == argument[1]; });
    option_spec const* const option = is_long                      ? find_option(options, argument.substr(0, end))
                                      : by_letter != options.end() ? &*by_letter
                                                                   : nullptr;
    if (option == nullptr) fail_unknown(argument.substr(0, is_long ? end : std::string::npos), options);
    bool const has_value = end < argument.size();
    if (!has_value && option->kind != option_kind::flag && next + 1 == arguments.end()) {
      fail(errc::usage, "{} needs a value: {}", argument, option->placeholder);
    }
    named.push_back(flag_of(option->name));
    named.push_back(has_value                           ? argument.substr(end + (is_long ? 1 : 0))
                    : option->kind == option_kind::flag ? "true"
                                                        : *++next);
  }
  named.insert(named.end(), positional.begin(), positional.end());
  return named;
}

}  // namespace

parsed_arguments parse_arguments(std::vector<std::string> const& arguments, std::vector<option_spec> const& options) {
  std::vector<option_spec> known = options;
  known.push_back({.name = "help", .letter = 'h'});
  known.push_back({.name = "version"});
  cxxopts::Options parser{"gpudiff"};
  for (option_spec const& option : known)
    parser.add_options()(flag_of(option.name).substr(2), option.help, cxxopts::value<std::string>());

  std::vector<std::string> const spelled = respell(arguments, known);
  std::vector<char const*> pointers;
  pointers.reserve(spelled.size());
  for (std::string const& argument : spelled) pointers.push_back(argument.c_str());
  cxxopts::ParseResult const found = parser.parse(static_cast<int>(pointers.size()), pointers.data());

  parsed_arguments parsed{{}, found.unmatched(), found.count("help") != 0, found.count("version") != 0};
  for (cxxopts::KeyValue const& given : found.arguments()) {
    option_spec const* const option = find_option(options, given.key());
    if (option == nullptr) continue;
    array values = parsed.options[option->name].items();
    values.emplace_back(given.value());
    parsed.options.set(option->name, option->repeatable ? value{values} : values.back());
  }
  return parsed;
}

}  // namespace gpudiff
