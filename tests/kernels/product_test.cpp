#include <cmath>

#include "tests/kernels/every_backend.hpp"

namespace gpudiff::kernels {
namespace {

ON_EVERY_BACKEND(matrix_kernels);

std::vector<float> bell_floats(std::size_t count, unsigned seed) {
  std::vector<float> floats;
  for (double const one : reference::bell(count, seed, 0, 1)) floats.push_back(static_cast<float>(one));
  return floats;
}

TEST_P(matrix_kernels, give_each_element_one_chain_of_fused_steps) {
  std::unique_ptr<matrix_unit> const unit = backend_->open_matrix_unit();
  using sizes = std::array<std::size_t, 3>;
  for (auto const [rows, steps, columns] : {sizes{1, 1, 1}, sizes{3, 0, 2}, sizes{6, 17, 64}, sizes{67, 33, 65},
                                            sizes{7, 4200, 3}, sizes{7, 270, 300}, sizes{2, 70, 1100}}) {
    std::vector<float> const left = bell_floats(rows * steps, 1);
    std::vector<float> const right = bell_floats(steps * columns, 2);
    for (bool const adds : {false, true}) {
      std::vector<float> found = bell_floats(rows * columns, 3);
      std::vector<float> expected = adds ? found : std::vector<float>(found.size());
      for (std::size_t i = 0; i < expected.size(); ++i) {
        for (std::size_t k = 0; k < steps; ++k)
          expected[i] = std::fma(left[i / columns * steps + k], right[k * columns + i % columns], expected[i]);
      }
      unit->keep(adds ? left : right);
      unit->multiply({left.data(), rows, steps}, {right.data(), steps, columns}, found.data(), adds);
      EXPECT_TRUE(found == expected) << rows << " x " << steps << " x " << columns;
    }
  }
}

}  // namespace
}  // namespace gpudiff::kernels
