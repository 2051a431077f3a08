#include "kernels/cpu/cpu_backend.hpp"

#include <limits>

#include "core/error.hpp"
#include "core/text.hpp"
#include "kernels/cpu/aligned_buffer.hpp"
#include "kernels/cpu/cpu_lane.hpp"

namespace gpudiff::kernels {
namespace {

class cpu_matrix_unit final : public matrix_unit {
 public:
  explicit cpu_matrix_unit(vector_kernels const& vectors) : vectors_{vectors} {}

  void multiply(matrix_view left, matrix_view right, float* out, bool adds) override {
    vectors_.multiply(left, right, out, adds, floats_in(scratch_));
  }

 private:
  vector_kernels vectors_;
  aligned_buffer scratch_;
};

class cpu_backend final : public backend {
 public:
  explicit cpu_backend(vector_kernels const& vectors) : vectors_{vectors} {}

  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override { return vectors_.target; }
  [[nodiscard]] unsigned max_lanes() const override { return std::numeric_limits<unsigned>::max(); }
  [[nodiscard]] std::unique_ptr<lane> open_lane() const override { return open_cpu_lane(vectors_); }
  [[nodiscard]] std::unique_ptr<matrix_unit> open_matrix_unit() const override {
    return std::make_unique<cpu_matrix_unit>(vectors_);
  }

 private:
  vector_kernels vectors_;
};

}  // namespace

std::vector<std::string> cpu_targets() {
  std::vector<std::string> names;
  for (vector_kernels const& vectors : supported_vector_kernels()) names.emplace_back(vectors.target);
  return names;
}

std::unique_ptr<backend> open_cpu_backend(std::string const& target) {
  for (vector_kernels const& vectors : supported_vector_kernels()) {
    if (target.empty() || target == vectors.target) return std::make_unique<cpu_backend>(vectors);
  }
  fail(errc::usage, "this CPU has no target '{}'; it has {}", target, join(cpu_targets(), ", "));
}

}  // namespace gpudiff::kernels
