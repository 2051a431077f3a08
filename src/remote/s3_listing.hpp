#pragma once

#include <map>
#include <string>

#include "remote/object.hpp"

namespace gpudiff::remote {

/// By name.
using folder_listing = std::map<std::string, object_facts>;

/// Adds a page of ListObjectsV2 for `prefix`, and returns the token of the next, or nothing after the last.
/// Throws a `remote_error` that starts with `address` if it is no such page.
std::string add_s3_page(folder_listing& listing, std::string const& address, std::string const& prefix,
                        std::string const& xml);

/// Such as NoSuchKey. The rest of a refusal may quote the request's credentials, and is not used.
std::string s3_error_code(std::string const& xml);

}  // namespace gpudiff::remote
