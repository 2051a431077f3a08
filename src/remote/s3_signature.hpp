#pragma once

#include <ctime>
#include <map>
#include <string>
#include <vector>

#include "remote/aws_credentials.hpp"

// Signature Version 4. libcurl has a signer, but several of its releases sign keys and queries wrongly.
namespace gpudiff::remote {

/// The header lines that sign a GET of `url`, whose path and query are escaped as S3 does it. They include
/// `further_headers`, whose names are in lower case.
std::vector<std::string> signed_headers(std::string const& url, aws_credentials const& keys, std::string const& region,
                                        std::time_t now, std::map<std::string, std::string> further_headers = {});

}  // namespace gpudiff::remote
