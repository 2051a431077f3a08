#pragma once

#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "remote/aws_credentials.hpp"
#include "remote/aws_settings.hpp"
#include "remote/object.hpp"

namespace gpudiff::remote {

/// Whether a word may stand between two dots of a host's name.
bool is_host_label(std::string const& word);

/// Where botocore would ask for a bucket's objects, without a last slash. Throws for what needs another protocol.
std::string url_of_bucket(s3_settings const& settings, std::string const& region, std::string const& bucket);

// Signature Version 4. libcurl has a signer, but several of its releases sign keys and queries wrongly.

/// The header lines that sign a GET of `url`, whose path and query are escaped as S3 does it. They include
/// `further_headers`, whose names are in lower case.
std::vector<std::string> signed_headers(std::string const& url, aws_credentials const& keys, std::string const& region,
                                        std::time_t now, std::map<std::string, std::string> further_headers = {});

/// By name.
using folder_listing = std::map<std::string, object_facts>;

/// Adds a page of ListObjectsV2 for `prefix`, and returns the token of the next, or nothing after the last.
/// Throws a `remote_error` that starts with `address` if it is no such page.
std::string add_s3_page(folder_listing& listing, std::string const& address, std::string const& prefix,
                        std::string const& xml);

/// Such as NoSuchKey. The rest of a refusal may quote the request's credentials, and is not used.
std::string s3_error_code(std::string const& xml);

}  // namespace gpudiff::remote
