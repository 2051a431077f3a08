#include "core/expression.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/error.hpp"

namespace gpudiff {

struct expression::compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code;
};

expression::expression(std::string const& pattern) {
  int problem = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* const code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), 0, &problem, &place, nullptr);
  if (code == nullptr) fail(errc::unsupported, "the pattern '{}' cannot be read at character {}", pattern, place);
  compiled_ = std::make_shared<compiled const>(compiled{{code, pcre2_code_free}});
}

std::vector<std::optional<std::string_view>> expression::search(std::string_view text) const {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> const match{
      pcre2_match_data_create_from_pattern(compiled_->code.get(), nullptr), pcre2_match_data_free};
  if (!match) throw std::bad_alloc{};
  int const count = pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()),
                                text.size(), 0, 0, match.get(), nullptr);
  if (count < 0) return {};
  std::vector<std::optional<std::string_view>> groups(pcre2_get_ovector_count(match.get()));
  PCRE2_SIZE const* const ends = pcre2_get_ovector_pointer(match.get());
  for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
    if (ends[2 * i] != PCRE2_UNSET) groups[i] = text.substr(ends[2 * i], ends[2 * i + 1] - ends[2 * i]);
  }
  return groups;
}

}  // namespace gpudiff
