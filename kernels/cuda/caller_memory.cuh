#pragma once

#include <memory>

#include "kernels/backend.hpp"

namespace gpudiff::kernels {

/// It allocates nothing until it is used.
std::unique_ptr<card_access> open_card_access(int ordinal);

}  // namespace gpudiff::kernels
