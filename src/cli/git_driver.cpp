#include "cli/git_driver.hpp"

#include <span>
#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

/// An object's id and its mode. Each is a dot for a side that has no file.
bool describes_blob(std::string const& id, std::string const& mode) {
  bool const is_id = id.size() >= 40 && id.find_first_not_of("0123456789abcdef") == std::string::npos;
  return (is_id && mode.size() == 6 && is_number(mode)) || (id == "." && mode == ".");
}

}  // namespace

std::optional<git_request> as_git_request(std::vector<std::string> const& arguments) {
  for (std::size_t const count : {7, 9}) {
    if (arguments.size() < count) break;
    std::span const given = std::span{arguments}.last(count);
    if (!describes_blob(given[2], given[3]) || !describes_blob(given[5], given[6])) continue;
    std::string const name = count == 9 ? formatted("{} -> {}", given[0], given[7]) : given[0];
    if (given[2] == ".") return git_request{name + " is new", {"inspect", "--", given[4]}};
    if (given[5] == ".") return git_request{name + " is deleted", {"inspect", "--", given[1]}};
    git_request request{name, {arguments.begin(), arguments.end() - static_cast<std::ptrdiff_t>(count)}};
    if (!contains(request.arguments, "diff")) request.arguments.insert(request.arguments.begin(), "diff");
    append(request.arguments, std::array<std::string, 3>{"--", given[1], given[4]});
    return request;
  }
  return std::nullopt;
}

}  // namespace gpudiff
