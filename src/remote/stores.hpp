#pragma once

#include <functional>

#include "remote/aws_settings.hpp"
#include "remote/client.hpp"
#include "remote/range_cache.hpp"

namespace gpudiff::remote {

/// What the stores of one run share.
struct network {
  std::shared_ptr<client> requests;
  std::shared_ptr<range_cache> cache;
};

/// For s3://BUCKET/KEY. A prefix is a folder.
std::unique_ptr<store const> s3_store(network through, s3_settings settings);

/// For hf://ORG/NAME[@REVISION][/PATH]. A revision is pinned when it is first used.
std::unique_ptr<store const> hub_store(network through, hub_settings settings);

/// For files at http:// and https://, which has no folders. `url_of` gives back what an address was stripped of.
std::unique_ptr<store const> web_store(network through, std::function<std::string(std::string const&)> url_of);

}  // namespace gpudiff::remote
