#include "weights/input_maps.hpp"

#include <cmath>
#include "formats/views/view.hpp"
#include "weights/values.hpp"

namespace gpudiff::weights {
namespace {

/// `change(numbers, row)` is called for each row, with all the values of `map`.
template <typename Change>
location with_rows_changed(tensor const& weight, tensor const& map, std::string const& settings, Change change) {
  std::uint64_t const row_bytes = weight.dims.back() * sizeof(float);
  std::uint64_t const total = weight.count() * sizeof(float);
  view_recipe recipe{formatted("{} {} {}", settings, name_of(map.type), shape_text(map.dims)),
                     {{weight.where, total, row_bytes, row_bytes}, {map.where, map.bytes()}}};
  return view_of(std::move(recipe), [=](std::uint64_t offset, std::uint64_t bytes) {
    std::uint64_t const begin = offset - offset % row_bytes;
    auto const rows = std::make_shared<value_reader>(weight, begin / sizeof(float),
                                                     (round_up(offset + bytes, row_bytes) - begin) / sizeof(float));
    return read_in_units(offset, row_bytes, total,
                         [rows, change, numbers = read_values<float>(map)](std::uint64_t /*number*/, byte_span out) {
                           std::span const row{reinterpret_cast<float*>(out.data()), out.size() / sizeof(float)};
                           rows->read(row);
                           change(numbers, row);
                         });
  });
}

}  // namespace

location with_input_factors(tensor const& weight, tensor const& factors, bool divides) {
  return with_rows_changed(weight, factors, divides ? "inputs over" : "inputs times",
                           [divides](std::vector<float> const& numbers, std::span<float> row) {
                             for (std::size_t i = 0; i < row.size(); ++i)
                               row[i] = divides ? row[i] / numbers[i] : row[i] * numbers[i];
                           });
}

location with_input_rotation(tensor const& weight, tensor const& rotation, bool is_transposed) {
  std::size_t const size = rotation.dims[0];
  auto const rotate = [size, is_transposed](std::vector<float> const& numbers, std::span<float> row) {
    std::vector<float> const given(row.begin(), row.end());
    for (std::size_t i = 0; i < row.size(); ++i) {
      std::size_t const place = i % size;
      double sum = 0;
      for (std::size_t j = 0; j < size; ++j)
        sum += double{given[i - place + j]} * numbers[is_transposed ? j * size + place : place * size + j];
      row[i] = static_cast<float>(sum / std::sqrt(static_cast<double>(size)));
    }
  };
  return with_rows_changed(weight, rotation, formatted("inputs rotated {}", is_transposed), rotate);
}

}  // namespace gpudiff::weights
