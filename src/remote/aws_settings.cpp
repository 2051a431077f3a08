#include "remote/aws_settings.hpp"

#include <map>

#include "core/text.hpp"
#include "remote/settings.hpp"

namespace gpudiff::remote {
namespace {

using aws_section = std::map<std::string, std::string>;
using aws_file = std::map<std::string, aws_section>;

/// In the config file, `[default]` is `[profile default]`, and a name may have quotes.
std::string config_section_name(std::string_view header) {
  return header == "default" ? "profile default" : join(shell_words(header), " ");
}

/// Amazon's files are INI but for one thing: deeper lines belong to the key above them, and come back as `outer.inner`.
aws_file read_aws_file(std::string const& path, bool is_config) {
  aws_file sections;
  std::string name, outer;
  std::size_t outer_depth = std::string::npos;
  for (std::string const& line : split(text_of_file(path), '\n')) {
    std::string_view const text = trimmed(line);
    std::size_t const depth = line.find_first_not_of(" \t"), equals = text.find_first_of("=:");
    if (text.starts_with('[')) {
      name = trimmed(text.substr(1, text.find(']') - 1));
      if (is_config) name = config_section_name(name);
      sections[name].clear();
      outer_depth = std::string::npos;
    } else if (equals != std::string::npos && !text.starts_with('#') && !text.starts_with(';')) {
      std::string const key = lower_case(trimmed(text.substr(0, equals)));
      sections[name][depth > outer_depth ? formatted("{}.{}", outer, key) : key] = trimmed(text.substr(equals + 1));
      if (depth <= outer_depth) std::tie(outer, outer_depth) = std::pair{key, depth};
    }
  }
  // Python's INI parser gives every section the keys of this one.
  if (auto const inherited = sections.extract("DEFAULT")) {
    for (auto& entry : sections) entry.second.insert(inherited.mapped().begin(), inherited.mapped().end());
  }
  return sections;
}

std::string profile_name() {
  std::string const usual = variable({"AWS_PROFILE"});
  std::string const older = variable({"AWS_DEFAULT_PROFILE"});
  if (!usual.empty() && !older.empty() && usual != older)
    fail_remote("AWS_PROFILE and AWS_DEFAULT_PROFILE differ, and AWS's own tools disagree on which counts; unset one");
  return either(either(usual, older), "default");
}

/// The chosen profile in each of the two files.
class aws_profile {
 public:
  aws_profile() : config_file_{read_aws_file(path_in_variable("AWS_CONFIG_FILE", "~/.aws/config"), true)} {
    std::string const name = profile_name();
    aws_file credentials_file =
        read_aws_file(path_in_variable("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"), false);
    if (name != "default" && !credentials_file.contains(name) && !config_file_.contains("profile " + name))
      fail_remote("the AWS profile '{}' is in neither the shared credentials file nor the config file", name);
    in_credentials = credentials_file[name];
    in_config = config_file_["profile " + name];
  }

  [[nodiscard]] std::string operator[](std::string const& key) const {
    for (aws_section const* section : {&in_credentials, &in_config}) {
      if (auto const found = section->find(key); found != section->end()) return found->second;
    }
    return {};
  }

  [[nodiscard]] bool flag(char const* variable_name, std::string const& key) const {
    return lower_case(either(variable({variable_name}), (*this)[key])) == "true";
  }

  [[nodiscard]] std::string endpoint() const {
    if (flag("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls")) return {};
    if (std::string given = variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}); !given.empty()) return given;
    std::string const services = (*this)["services"];
    if (services.empty()) return (*this)["endpoint_url"];
    auto const section = config_file_.find("services " + services);
    if (section == config_file_.end())
      fail_remote("the AWS profile's services section '{}' is not in the config file", services);
    auto const own = section->second.find("s3.endpoint_url");
    return either(own != section->second.end() ? own->second : "", (*this)["endpoint_url"]);
  }

  aws_section in_credentials, in_config;

 private:
  aws_file config_file_;
};

/// A key, its secret and its token come from one place. `get` takes their names in upper case.
template <typename Get>
aws_credential_source keys_in(Get const& get) {
  auto const word = [&](char const* name) { return one_word(get(name), name); };
  aws_credentials keys{word("AWS_ACCESS_KEY_ID"), word("AWS_SECRET_ACCESS_KEY"),
                       either(word("AWS_SECURITY_TOKEN"), word("AWS_SESSION_TOKEN"))};
  if (keys.key_id.empty()) return nullptr;
  if (keys.secret.empty()) fail_remote("there is an AWS access key, but no secret for it; set AWS_SECRET_ACCESS_KEY");
  return [keys = std::move(keys)] { return keys; };
}

aws_credential_source keys_in_section(aws_section section) {
  return keys_in([&](char const* name) { return section[lower_case(name)]; });
}

/// In botocore's order. Where that would get a role's credentials, keys further down are not the user's choice.
void choose_credentials(aws_profile const& profile, std::atomic<bool> const& stop, s3_settings& found) {
  auto const is_unfollowed = [&](char const* name, std::string const& content) {
    if (!content.empty()) found.unfollowed_setting = name;
    return !content.empty();
  };
  auto const has_key = [&](char const* key) { return is_unfollowed(key, profile[key]); };
  auto const has_variable = [&](char const* name) { return is_unfollowed(name, variable({name})); };
  found.credentials = keys_in([](char const* name) { return variable({name}); });
  if (found.credentials || has_key("role_arn") || has_variable("AWS_WEB_IDENTITY_TOKEN_FILE") ||
      has_key("web_identity_token_file") || has_key("sso_role_name") || has_key("sso_account_id"))
    return;
  found.credentials = keys_in_section(profile.in_credentials);
  if (found.credentials || has_key("login_session")) return;
  std::string const command = profile["credential_process"];
  found.credentials = command.empty() ? keys_in_section(profile.in_config) : credentials_from_process(command, stop);
  if (found.credentials) return;
  for (char const* name : {"AWS_CREDENTIAL_FILE", "BOTO_CONFIG", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                           "AWS_CONTAINER_CREDENTIALS_FULL_URI"}) {
    if (has_variable(name)) return;
  }
}

addressing_style addressing_of(aws_profile const& profile) {
  std::string const style = profile["s3.addressing_style"];
  if (style == "path") return addressing_style::path;
  if (style == "virtual") return addressing_style::virtual_host;
  if (!style.empty() && style != "auto")
    fail_remote("the AWS profile's addressing_style must be auto, path or virtual, not '{}'", style);
  return addressing_style::automatic;
}

}  // namespace

s3_settings read_s3_settings(std::atomic<bool> const& stop) {
  aws_profile const profile;
  if (std::string const version = profile["s3.signature_version"]; !any_glob_matches({"", "s3v4", "v4"}, version))
    fail_remote("the AWS profile's signature_version is '{}', and gpudiff signs only as s3v4", version);
  s3_settings found{
      .endpoint = endpoint_from(profile.endpoint()),
      .region = either(variable({"AWS_REGION", "AWS_DEFAULT_REGION"}), either(profile["region"], "us-east-1")),
      .addressing = addressing_of(profile),
      .uses_fips = profile.flag("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"),
      .uses_dual_stack = profile.flag("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint") ||
                         lower_case(profile["s3.use_dualstack_endpoint"]) == "true",
      .uses_acceleration = lower_case(profile["s3.use_accelerate_endpoint"]) == "true",
      .ca_file = either(variable({"AWS_CA_BUNDLE"}), profile["ca_bundle"])};
  if (found.ca_file.starts_with("~/")) found.ca_file.replace(0, 1, variable({"HOME"}));
  choose_credentials(profile, stop, found);
  return found;
}

}  // namespace gpudiff::remote
