#include "remote/s3_protocol.hpp"

#include <algorithm>
#include <cctype>
#include <pugixml.hpp>

#include "core/ranges.hpp"

namespace gpudiff::remote {
namespace {

/// Empty for a folder's own marker, and for a key that no path can name.
std::string name_below(std::string const& prefix, std::string_view key) {
  if (!key.starts_with(prefix)) return {};
  key.remove_prefix(prefix.size());
  if (key.ends_with('/')) key.remove_suffix(1);
  return key == "." || key == ".." || contains(key, '/') ? std::string{} : std::string{key};
}

}  // namespace

std::string add_s3_page(folder_listing& listing, std::string const& address, std::string const& prefix,
                        std::string const& xml) {
  pugi::xml_document document;
  bool const is_xml = document.load_buffer(xml.data(), xml.size());
  pugi::xml_node const page = document.child("ListBucketResult");
  if (!is_xml || !page) fail_remote("{}: the server's reply is not an S3 listing; check the endpoint", address);
  auto const add = [&](std::string_view key, object_facts facts) {
    std::string name = name_below(prefix, key);
    if (name.empty()) return;
    // A key may also be a prefix. An empty one is then only a marker.
    auto const [entry, is_new] = listing.try_emplace(std::move(name), facts);
    if (!is_new && entry->second.size == 0 && (facts.is_folder || facts.size != 0)) entry->second = std::move(facts);
  };
  for (pugi::xml_node const item : page.children("Contents")) {
    std::string_view const key = item.child_value("Key");
    std::string const etag = plain_etag(item.child_value("ETag"));
    add(key, {.is_folder = key.ends_with('/'),
              .size = item.child("Size").text().as_ullong(),
              .modified_ns = nanoseconds_in(item.child_value("LastModified")),
              .etag = etag,
              .version = version_from(etag)});
  }
  for (pugi::xml_node const item : page.children("CommonPrefixes"))
    add(item.child_value("Prefix"), {.is_folder = true});
  if (!page.child("IsTruncated").text().as_bool()) return {};
  std::string token = page.child_value("NextContinuationToken");
  if (token.empty()) fail_remote("{}: the server's listing is cut short, and names no next page", address);
  return token;
}

std::string s3_error_code(std::string const& xml) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());
  std::string code = document.child("Error").child_value("Code");
  return code.size() < 60 && std::ranges::all_of(code, [](unsigned char c) { return std::isalpha(c) != 0; }) ? code
                                                                                                             : "";
}

}  // namespace gpudiff::remote
