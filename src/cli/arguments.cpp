#include "cli/arguments.hpp"

// Commas belong to file names and patterns, and std::regex overflows the stack on a long argument.
#define CXXOPTS_VECTOR_DELIMITER '\0'
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

/// Where the first letter that takes a value stands in a group of short options such as `-qo`.
std::size_t letter_with_value(std::string const& word, std::vector<option_spec> const& options) {
  std::string letters;
  for (option_spec const& option : options) {
    if (option.letter != '\0' && option.kind != option_kind::flag) letters += option.letter;
  }
  return word.starts_with('-') && !word.starts_with("--") ? word.find_first_of(letters) : std::string::npos;
}

/// cxxopts takes no long option of one letter.
std::string name_for_cxxopts(option_spec const& option) {
  return flag_of(option.name).substr(2) + (option.name.size() == 1 ? "-value" : "");
}

/// cxxopts knows one letter case, and ends a group of short options at the first dot or slash of `-oFILE`.
std::vector<std::string> spelled_for_cxxopts(std::vector<std::string> words, std::vector<option_spec> const& options) {
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    std::string const word = words[i];
    std::string const name = word.substr(0, word.find('='));
    if (option_spec const* const option = word.starts_with("--") ? find_option(options, name) : nullptr) {
      words[i].replace(2, name.size() - 2, name_for_cxxopts(*option));
    } else if (std::size_t const at = letter_with_value(word, options); at < word.size() - 1) {
      words[i].resize(at + 1);
      words.insert(words.begin() + static_cast<std::ptrdiff_t>(i + 1), word.substr(at + 1));
    }
    if (!takes_next_word(word.starts_with("--") ? word : words[i], options)) continue;
    if (++i == words.size()) fail(errc::usage, "{} needs a value; --help describes it", word);
  }
  return words;
}

cxxopts::ParseResult parse(std::vector<std::string> const& arguments, std::vector<option_spec> const& options) {
  cxxopts::Options parser{"gpudiff"};
  for (option_spec const& option : options) {
    auto const text = cxxopts::value<std::string>();
    parser.add_options()((option.letter != '\0' ? std::string{option.letter, ','} : "") + name_for_cxxopts(option),
                         option.help, option.kind == option_kind::flag ? text->implicit_value("true") : text);
  }
  std::vector<std::string> const words = spelled_for_cxxopts(arguments, options);
  std::vector<char const*> pointers{"gpudiff"};
  for (std::string const& word : words) pointers.push_back(word.c_str());
  return parser.allow_unrecognised_options().parse(static_cast<int>(pointers.size()), pointers.data());
}

[[noreturn]] void fail_unknown(std::string const& word, std::vector<option_spec> const& options) {
  std::vector<std::string> const flags =
      vector_from(options, [&](option_spec const& option) { return flag_of(option.name); });
  std::string const name = word.substr(0, word.find('='));
  fail(errc::usage, "unknown option '{}' (--help lists them){}", name, suggestion(name, flags));
}

}  // namespace

bool takes_next_word(std::string const& word, std::vector<option_spec> const& options) {
  if (!word.starts_with("--")) return !word.empty() && letter_with_value(word, options) == word.size() - 1;
  option_spec const* const option = find_option(options, word);
  return option != nullptr && option->kind != option_kind::flag;
}

parsed_arguments parse_arguments(std::vector<std::string> const& arguments, std::vector<option_spec> const& options) {
  std::vector<option_spec> known = options;
  known.push_back({.name = "help", .letter = 'h'});
  known.push_back({.name = "version"});
  cxxopts::ParseResult const found = parse(arguments, known);
  parsed_arguments parsed{{}, found.unmatched(), found.count("help") != 0, found.count("version") != 0};

  // What cxxopts did not know is left among the inputs. After `--`, an input may start with a dash.
  auto const separator = std::find(arguments.begin(), arguments.end(), "--");
  auto const after_separator = std::max<std::ptrdiff_t>(arguments.end() - separator - 1, 0);
  for (std::ptrdiff_t i = 0; i + after_separator < std::ssize(parsed.positional); ++i) {
    if (parsed.positional[i].starts_with('-') && parsed.positional[i] != "-") fail_unknown(parsed.positional[i], known);
  }
  for (cxxopts::KeyValue const& given : found.arguments()) {
    auto const option =
        std::ranges::find_if(options, [&](option_spec const& one) { return name_for_cxxopts(one) == given.key(); });
    if (option == options.end()) continue;
    array values = parsed.options[option->name].items();
    values.emplace_back(given.value());
    parsed.options.set(option->name, option->repeatable ? value{values} : values.back());
  }
  return parsed;
}

}  // namespace gpudiff
