#pragma once

#include <functional>

#include "io/store.hpp"

namespace gpudiff {

/// Every model at and below some paths, each once, in natural order. What looks like a damaged one is listed too, so
/// that opening it says why. `resolve` turns a path as it is given into one that `files` knows.
std::vector<std::string> find_models(store const& files, std::span<std::string const> paths,
                                     std::function<std::string(std::string const&)> const& resolve);

}  // namespace gpudiff
