#pragma once

#include "formats/zip/read.hpp"

namespace gpudiff::zip {

/// The unpacked bytes of the deflate stream at `packed`.
location inflated(location const& packed, entry const& described);

}  // namespace gpudiff::zip
