#include "remote/s3_protocol.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "core/bytes.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace gpudiff::remote {
namespace {

constexpr std::size_t sha256_bytes = 32;

/// One of its own reads no openssl.cnf, which may name modules that this statically linked copy cannot load.
OSSL_LIB_CTX* crypto_context() {
  static OSSL_LIB_CTX* const context = OSSL_LIB_CTX_new();
  return context;
}

unsigned char* unsigned_bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string sha256_in_hex(std::string const& text) {
  std::string hash(sha256_bytes, '\0');
  if (EVP_Q_digest(crypto_context(), "SHA256", nullptr, text.data(), text.size(), unsigned_bytes(hash), nullptr) == 0)
    fail_remote("OpenSSL cannot hash a request to S3");
  return to_hex(bytes_in(hash));
}

std::string hmac(std::string const& key, std::string text) {
  std::string code(sha256_bytes, '\0');
  if (EVP_Q_mac(crypto_context(), "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(), unsigned_bytes(text),
                text.size(), unsigned_bytes(code), code.size(), nullptr) == nullptr)
    fail_remote("OpenSSL cannot sign a request to S3");
  return code;
}

std::string canonical_query(std::string_view query) {
  std::vector<std::pair<std::string, std::string>> parameters;
  for (std::string const& parameter : split(query, '&')) {
    std::size_t const equals = std::min(parameter.find('='), parameter.size());
    if (!parameter.empty())
      parameters.emplace_back(parameter.substr(0, equals), parameter.substr(std::min(equals + 1, parameter.size())));
  }
  std::ranges::sort(parameters);
  std::string text;
  for (auto const& [name, content] : parameters) text += formatted("{}{}={}", text.empty() ? "" : "&", name, content);
  return text;
}

std::string host_header(std::string const& origin) {
  std::string host = lower_case(origin.substr(std::max(origin.find("://") + 3, origin.rfind('@') + 1)));
  std::string_view const usual_port = origin.starts_with("https") ? ":443" : ":80";
  if (host.ends_with(usual_port)) host.resize(host.size() - usual_port.size());
  return host;
}

std::string amazon_time(std::time_t now) {
  std::tm utc{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&now, &utc))};
}

}  // namespace

std::vector<std::string> signed_headers(std::string const& url, aws_credentials const& keys, std::string const& region,
                                        std::time_t now, std::map<std::string, std::string> further_headers) {
  std::size_t const query = std::min(url.find('?'), url.size());
  std::size_t const path = std::min(url.find('/', url.find("://") + 3), query);
  std::string const time = amazon_time(now);
  std::string const body_hash = sha256_in_hex("");
  std::map<std::string, std::string> headers = std::move(further_headers);
  headers.insert(
      {{"host", host_header(url.substr(0, path))}, {"x-amz-content-sha256", body_hash}, {"x-amz-date", time}});
  if (!keys.session_token.empty()) headers["x-amz-security-token"] = keys.session_token;

  std::vector<std::string> lines;
  std::vector<std::string> names;
  std::string canonical = formatted("GET\n{}\n{}\n", path == query ? "/" : url.substr(path, query - path),
                                    canonical_query(url.substr(std::min(query + 1, url.size()))));
  for (auto const& [name, content] : headers) {
    canonical += formatted("{}:{}\n", name, content);
    lines.push_back(formatted("{}: {}", name, content));
    names.push_back(name);
  }
  canonical += formatted("\n{}\n{}", join(names, ";"), body_hash);

  std::vector<std::string> const scope{time.substr(0, 8), region, "s3", "aws4_request"};
  std::string key = "AWS4" + keys.secret;
  for (std::string const& part : scope) key = hmac(key, part);
  std::string const signature =
      hmac(key, formatted("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, join(scope, "/"), sha256_in_hex(canonical)));
  lines.push_back(formatted("Authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                            keys.key_id, join(scope, "/"), join(names, ";"), to_hex(bytes_in(signature))));
  return lines;
}

}  // namespace gpudiff::remote
