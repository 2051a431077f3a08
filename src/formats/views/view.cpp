#include "formats/views/view.hpp"

namespace gpudiff {
namespace {

class function_view final : public view_source {
 public:
  function_view(view_recipe recipe, view_opener open) : view_source{std::move(recipe)}, open_{std::move(open)} {}

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    return open_(offset, bytes);
  }

 private:
  view_opener open_;
};

}  // namespace

view_source::view_source(view_recipe recipe) : inputs_{std::move(recipe.inputs)}, pattern_{recipe.pattern} {
  for (view_input const& input : inputs_) {
    pattern_ = std::max(pattern_, input.where.data->pattern());
    append_little(recipe.settings, input.where.data->identity());
    append_little(recipe.settings, std::array{input.where.offset, input.bytes, input.unit, input.step, input.start});
  }
  identity_ = hash_bytes(bytes_in(recipe.settings));
}

void view_source::extents(std::uint64_t offset, std::uint64_t bytes, std::vector<file_range>& out) const {
  for (view_input const& input : inputs_) {
    if (offset + bytes <= input.start) continue;
    std::uint64_t const begin = (std::max(offset, input.start) - input.start) / input.unit * input.step;
    std::uint64_t const end = (offset + bytes - 1 - input.start) / input.unit * input.step + input.span;
    if (begin < input.bytes) input.where.extents(begin, std::min(end, input.bytes) - begin, out);
  }
}

location view_of(view_recipe recipe, view_opener open) {
  return {std::make_shared<function_view>(std::move(recipe), std::move(open))};
}

}  // namespace gpudiff
