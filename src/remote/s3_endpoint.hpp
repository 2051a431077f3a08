#pragma once

#include "remote/aws_settings.hpp"

namespace gpudiff::remote {

/// Whether a word may stand between two dots of a host's name.
bool is_host_label(std::string const& word);

/// Where botocore would ask for a bucket's objects, without a last slash. Throws for what needs another protocol.
std::string url_of_bucket(s3_settings const& settings, std::string const& region, std::string const& bucket);

}  // namespace gpudiff::remote
