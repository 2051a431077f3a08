#include "core/version.hpp"

namespace gpudiff {

char const* version() noexcept { return GPUDIFF_VERSION; }

}  // namespace gpudiff
