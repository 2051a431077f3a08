#include "remote/address_book.hpp"

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <array>

#include "core/format.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff::remote {
namespace {

/// The parameters but those with which S3, CloudFront, Google, Azure and the hub grant access.
std::string choosing_part(std::string const& query) {
  std::vector<std::string> parameters = split(query, '&');
  std::erase_if(parameters, [](std::string const& parameter) {
    return parameter.empty() || any_glob_matches({"x-amz-*", "x-goog-*", "awsaccesskeyid", "googleaccessid", "expires",
                                                  "signature", "policy", "key-pair-id", "sig", "s[eprstv]", "spr",
                                                  "srt", "sk[tesv]", "sk[ot]id", "response-*", "download"},
                                                 lower_case(parameter.substr(0, parameter.find('='))));
  });
  return join(parameters, "&");
}

std::string mark_of(std::string const& text) {
  SHA256_CTX state;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256_Init(&state);
  SHA256_Update(&state, text.data(), text.size());
  SHA256_Final(hash.data(), &state);
  return formatted("#{:02x}{:02x}{:02x}{:02x}", hash[0], hash[1], hash[2], hash[3]);
}

std::size_t end_of_host(std::string const& address) {
  return std::min(address.find('/', address.find("://") + 3), address.size());
}

}  // namespace

std::string address_book::add(std::string const& url) {
  std::string const sent = url.substr(0, url.find('#'));
  std::size_t const question = std::min(sent.find('?'), sent.size());
  secrets const own{sent.substr(0, std::min(end_of_host(sent), question)), sent.substr(question)};
  std::string address = without_secrets(sent);
  if (std::string const choice = choosing_part(sent.substr(std::min(question + 1, sent.size()))); !choice.empty())
    address.insert(end_of_host(address), mark_of(choice));
  std::lock_guard const lock{mutex_};
  known_[address] = own;
  // {name} is filled in later.
  known_.try_emplace(parent_of(address.substr(0, address.find("{name}")) + "x"), own);
  return address;
}

std::string address_book::url_of(std::string const& address) const {
  std::lock_guard const lock{mutex_};
  for (std::string place = address; is_web_address(place); place = parent_of(place)) {
    if (auto const found = known_.find(place); found != known_.end())
      return replace_all(found->second.origin + address.substr(end_of_host(address)) + found->second.query, " ", "%20");
  }
  return replace_all(address, " ", "%20");
}

}  // namespace gpudiff::remote
