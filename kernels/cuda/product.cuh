#pragma once

#include <memory>

#include "kernels/matrix_unit.hpp"

namespace gpudiff::kernels {

std::unique_ptr<matrix_unit> open_cuda_matrix_unit(int ordinal);

}  // namespace gpudiff::kernels
