#pragma once

#include <memory>

#include "remote/transport.hpp"

namespace gpudiff::remote {

/// Exchanges through libcurl, over connections that stay open.
std::unique_ptr<transport> curl_transport(network_settings settings, std::atomic<bool> const& stop);

}  // namespace gpudiff::remote
