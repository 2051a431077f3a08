#include "remote/settings.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "core/decode_text.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff::remote {
namespace {

std::string either(std::string const& wanted, std::string const& otherwise) {
  return wanted.empty() ? otherwise : wanted;
}

std::string with_home(std::string const& path) {
  return path.starts_with("~/") ? variable({"HOME"}) + path.substr(1) : path;
}

std::string endpoint_from(std::string address) {
  while (address.ends_with('/')) address.pop_back();
  if (!address.empty() && !is_web_address(address))
    fail_remote("the endpoint '{}' must start with https:// or http://", without_secrets(address));
  return address;
}

/// Empty if there is no such file.
std::string text_of_file(std::string const& path) {
  constexpr std::size_t largest = 10'000'000;
  if (!is_regular_file(path)) return {};
  try {
    return decode_text_file(read_whole_file(path, largest));
  } catch (error const& cause) {
    fail_remote("{}: {}", path, cause.what());
  }
}

/// A line break in it would start another header.
std::string one_word(std::string const& secret, std::string_view what) {
  std::string word{trimmed(secret)};
  if (std::ranges::any_of(word, [](unsigned char c) { return c <= ' '; }))
    fail_remote("{} has a space or a line break in it", what);
  return word;
}

double positive_variable(char const* name, double otherwise) {
  std::string const text = variable({name});
  char* end = nullptr;
  double const number = text.empty() ? otherwise : std::strtod(text.c_str(), &end);
  if (!(number > 0 && number < 1e6) || (end != nullptr && *end != '\0'))
    fail_remote("{} must be a number above zero, not '{}'", name, text);
  return number;
}

using aws_section = std::map<std::string, std::string>;

/// Amazon's files are INI but for one thing: deeper lines belong to the key above them, and come back as `outer.inner`.
std::map<std::string, aws_section> read_aws_file(char const* path_variable, char const* usual_path) {
  std::map<std::string, aws_section> sections;
  std::string name, outer;
  std::size_t outer_depth = std::string::npos;
  for (std::string const& line : split(text_of_file(with_home(either(variable({path_variable}), usual_path))), '\n')) {
    std::string_view const text = trimmed(line);
    std::size_t const depth = line.find_first_not_of(" \t"), equals = text.find_first_of("=:");
    if (text.starts_with('[')) {
      name = trimmed(text.substr(1, text.find(']') - 1));
      sections.try_emplace(name);
      outer_depth = std::string::npos;
    } else if (equals != std::string::npos && !text.starts_with('#') && !text.starts_with(';')) {
      std::string const key = lower_case(trimmed(text.substr(0, equals)));
      sections[name][depth > outer_depth ? formatted("{}.{}", outer, key) : key] = trimmed(text.substr(equals + 1));
      if (depth <= outer_depth) std::tie(outer, outer_depth) = std::pair{key, depth};
    }
  }
  return sections;
}

aws_section read_aws_profile() {
  std::string const name = either(variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}), "default");
  auto credentials = read_aws_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  auto config = read_aws_file("AWS_CONFIG_FILE", "~/.aws/config");
  if (name != "default" && !credentials.contains(name) && !config.contains("profile " + name))
    fail_remote("the AWS profile '{}' is in neither the shared credentials file nor the config file", name);
  aws_section profile = credentials[name];
  profile.merge(config["profile " + name]);
  if (name == "default") profile.merge(config[name]);
  profile["endpoint_url"] =
      either(config["services " + profile["services"]]["s3.endpoint_url"], profile["endpoint_url"]);
  return profile;
}

}  // namespace

std::string variable(std::initializer_list<char const*> names) {
  for (char const* name : names) {
    if (char const* const content = std::getenv(name); content != nullptr && *content != '\0') return content;
  }
  return {};
}

network_settings read_network_settings() {
  network_settings usual;
  return {positive_variable("GPUDIFF_HTTP_TIMEOUT", usual.timeout_seconds),
          static_cast<unsigned>(positive_variable("GPUDIFF_HTTP_ATTEMPTS", usual.attempts)),
          variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}), variable({"SSL_CERT_DIR"})};
}

hub_settings read_hub_settings() {
  std::string const home =
      with_home(either(variable({"HF_HOME"}), either(variable({"XDG_CACHE_HOME"}), "~/.cache") + "/huggingface"));
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) token = text_of_file(with_home(either(variable({"HF_TOKEN_PATH"}), home + "/token")));
  return {
      endpoint_from(either(variable({"HF_ENDPOINT"}), "https://huggingface.co")),
      one_word(token, "the Hugging Face token"),
      with_home(either(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}), home + "/hub")),
      any_glob_matches({"1", "on", "yes", "true"}, lower_case(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})))};
}

s3_settings read_s3_settings() {
  aws_section profile = read_aws_profile();
  bool const is_in_variables = !variable({"AWS_ACCESS_KEY_ID"}).empty();
  auto const credential = [&](char const* name) {
    return one_word(is_in_variables ? variable({name}) : profile[lower_case(name)], name);
  };
  s3_settings found{
      endpoint_from(either(variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}), profile["endpoint_url"])),
      either(variable({"AWS_REGION", "AWS_DEFAULT_REGION"}), either(profile["region"], "us-east-1")),
      credential("AWS_ACCESS_KEY_ID"),
      credential("AWS_SECRET_ACCESS_KEY"),
      credential("AWS_SESSION_TOKEN"),
      with_home(either(variable({"AWS_CA_BUNDLE"}), profile["ca_bundle"]))};
  if (!found.key_id.empty() && found.secret.empty())
    fail_remote("there is an AWS access key, but no secret for it; set AWS_SECRET_ACCESS_KEY");
  return found;
}

}  // namespace gpudiff::remote
