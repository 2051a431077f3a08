#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/backend.hpp"

namespace gpudiff::kernels {

/// The targets that this build has and this CPU runs, best first: `avx512`, `avx2`, `portable`.
std::vector<std::string> cpu_targets();

/// With an empty `target`, the best one.
std::unique_ptr<backend> open_cpu_backend(std::string const& target = {});

}  // namespace gpudiff::kernels
