#include "remote/settings.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/decode_text.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff::remote {
namespace {

double positive_variable(char const* name, double otherwise) {
  std::string const text = variable({name});
  char* end = nullptr;
  double const number = text.empty() ? otherwise : std::strtod(text.c_str(), &end);
  if (!(number > 0 && number < 1e6) || (end != nullptr && *end != '\0'))
    fail_remote("{} must be a number above zero, not '{}'", name, text);
  return number;
}

/// `$NAME` and `${NAME}`. One that is not set stays as it is.
std::string with_variables(std::string path) {
  auto const is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (std::size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    bool const has_braces = path[at + 1] == '{';
    auto const first = path.begin() + static_cast<std::ptrdiff_t>(at + (has_braces ? 2 : 1));
    std::string const name{first, std::find_if_not(first, path.end(), is_in_name)};
    std::string const spelling = has_braces ? "${" + name + "}" : "$" + name;
    char const* const content = path.compare(at, spelling.size(), spelling) == 0 ? std::getenv(name.c_str()) : nullptr;
    if (content != nullptr) path.replace(at, spelling.size(), content);
    at += content != nullptr ? std::string_view{content}.size() : 1;
  }
  return path;
}

/// As in Python, the name in lower case wins, even if it is empty.
std::string proxy_in(char const* lower, char const* upper) {
  char const* const given = std::getenv(lower);
  return given != nullptr ? given : variable({upper});
}

bool is_switched_on(std::initializer_list<char const*> names) {
  return any_glob_matches({"1", "on", "yes", "true"}, lower_case(variable(names)));
}

std::string hub_token(std::string const& home) {
  if (!variable({"HF_OIDC_RESOURCE"}).empty())
    fail_remote("HF_OIDC_RESOURCE asks for a token exchange, which gpudiff does not do; unset it, and set HF_TOKEN");
  std::string const token{trimmed(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}))};
  return one_word(token.empty() ? text_of_file(path_in_variable("HF_TOKEN_PATH", join_path(home, "token"))) : token,
                  "the Hugging Face token");
}

}  // namespace

std::string variable(std::initializer_list<char const*> names) {
  for (char const* name : names) {
    if (char const* const content = std::getenv(name); content != nullptr && *content != '\0') return content;
  }
  return {};
}

std::string path_in_variable(char const* name, std::string const& usual) {
  char const* const given = std::getenv(name);
  std::string const path = with_variables(given != nullptr ? given : usual);
  return path == "~" || path.starts_with("~/") ? variable({"HOME"}) + path.substr(1) : path;
}

std::string endpoint_from(std::string address) {
  while (address.ends_with('/')) address.pop_back();
  if (!address.empty() && !is_web_address(address))
    fail_remote("the endpoint '{}' must start with https:// or http://", without_secrets(address));
  return address;
}

std::string text_of_file(std::string const& path) {
  constexpr std::size_t largest = 10'000'000;
  if (!is_regular_file(path)) return {};
  try {
    return decode_text_file(read_whole_file(path, largest));
  } catch (error const& cause) {
    fail_remote("{}: {}", path, cause.what());
  }
}

std::string one_word(std::string const& secret, std::string_view what) {
  std::string word{trimmed(secret)};
  if (std::ranges::any_of(word, [](unsigned char c) { return c <= ' '; }))
    fail_remote("{} has a space or a line break in it", what);
  return word;
}

network_settings read_network_settings() {
  network_settings usual;
  // A web server's CGI programs get HTTP_PROXY from their clients.
  bool const is_cgi = std::getenv("REQUEST_METHOD") != nullptr;
  return {positive_variable("GPUDIFF_HTTP_TIMEOUT", usual.timeout_seconds),
          static_cast<unsigned>(positive_variable("GPUDIFF_HTTP_ATTEMPTS", usual.attempts)),
          variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}),
          variable({"SSL_CERT_DIR"}),
          proxy_in("http_proxy", is_cgi ? "http_proxy" : "HTTP_PROXY"),
          proxy_in("https_proxy", "HTTPS_PROXY"),
          proxy_in("all_proxy", "ALL_PROXY")};
}

hub_settings read_hub_settings() {
  if (is_switched_on({"HUGGINGFACE_CO_STAGING"}))
    fail_remote(
        "HUGGINGFACE_CO_STAGING chooses another hub and token, which gpudiff does not; unset it, and set HF_ENDPOINT");
  char const* const endpoint = std::getenv("HF_ENDPOINT");
  if (endpoint != nullptr && *endpoint == '\0')
    fail_remote("HF_ENDPOINT is set, but empty; unset it for huggingface.co");
  std::string const home =
      path_in_variable("HF_HOME", join_path(path_in_variable("XDG_CACHE_HOME", "~/.cache"), "huggingface"));
  hub_settings found{
      .endpoint = endpoint_from(endpoint != nullptr ? endpoint : "https://huggingface.co"),
      .cache = path_in_variable("HF_HUB_CACHE", path_in_variable("HUGGINGFACE_HUB_CACHE", join_path(home, "hub"))),
      .is_offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .withholds_token = is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})};
  if (!found.withholds_token && !found.is_offline) found.token = hub_token(home);
  return found;
}

}  // namespace gpudiff::remote
