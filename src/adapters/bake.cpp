#include "adapters/bake.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "adapters/update.hpp"
#include "core/error.hpp"
#include "formats/views/view.hpp"
#include "models/views.hpp"
#include "weights/values.hpp"

namespace gpudiff::adapters {
namespace {

/// A placement whose factors are in memory.
class loaded_placement {
 public:
  loaded_placement(kernels::backend const& host, tensor const& base, placement const& place, double strength)
      : place_{place},
        strength_{strength},
        columns_{place.module->columns},
        update_{host, *place.module, place.module->magnitude != nullptr ? 1 : strength} {
    if (place.module->magnitude == nullptr) return;
    magnitudes_ = load_matrix(*place.module->magnitude).values;
    if (place.module->magnitude_is_of_inputs || place.module->is_transposed) measure_columns(host, base);
  }

  /// `rows` has the base's rows from `first` on.
  void apply(kernels::matrix_unit& unit, std::size_t first, std::span<float> rows) const {
    std::size_t const begin = std::max<std::size_t>(first, place_.first_in_base);
    std::size_t const end = std::min<std::size_t>(first + rows.size() / columns_, place_.first_in_base + place_.rows);
    if (begin >= end) return;
    std::span<float> const own = rows.subspan((begin - first) * columns_, (end - begin) * columns_);
    std::size_t const first_in_module = place_.first_in_module + begin - place_.first_in_base;
    if (magnitudes_.empty()) return update_.add_rows(unit, first_in_module, end - begin, own.data());
    std::vector<float> turned(own.begin(), own.end());
    update_.add_rows(unit, first_in_module, end - begin, turned.data());
    for (std::size_t row = 0; row < end - begin; ++row) {
      std::span<float const> const values = std::span{turned}.subspan(row * columns_, columns_);
      double const of_row =
          column_factors_.empty() ? factor_for(magnitudes_[first_in_module + row], dot(values, values)) : 0;
      for (std::size_t i = 0; i < columns_; ++i) {
        float& weight = own[row * columns_ + i];
        weight = static_cast<float>(
            weight + strength_ * (values[i] * (column_factors_.empty() ? of_row : column_factors_[i]) - weight));
      }
    }
  }

 private:
  static double factor_for(double magnitude, double square) { return square > 0 ? magnitude / std::sqrt(square) : 0; }

  void measure_columns(kernels::backend const& host, tensor const& base) {
    std::size_t const group = columns_ / magnitudes_.size();
    std::vector<double> squares(magnitudes_.size());
    std::unique_ptr<kernels::matrix_unit> const unit = host.open_matrix_unit();
    value_reader input{base, 0, base.count()};
    for (std::size_t first = 0; first < place_.rows; first += 24) {
      std::vector<float> rows(std::min<std::size_t>(24, place_.rows - first) * columns_);
      input.read(rows);
      update_.add_rows(*unit, first, rows.size() / columns_, rows.data());
      for (std::size_t i = 0; i < rows.size(); ++i) squares[i % columns_ / group] += double{rows[i]} * rows[i];
    }
    for (std::size_t i = 0; i < columns_; ++i)
      column_factors_.push_back(factor_for(magnitudes_[i / group], squares[i / group]));
  }

  placement place_;
  double strength_;
  std::size_t columns_;
  update update_;
  std::vector<float> magnitudes_;
  std::vector<double> column_factors_;
};

view_recipe recipe_of_updates(tensor const& base, std::span<placement const> placements, double strength) {
  std::uint64_t const columns = placements[0].module->columns;
  view_recipe recipe{formatted("updated {} {}", name_of(base.type), strength),
                     {{base.where, base.bytes(), 256 * columns * sizeof(float), bytes_of(base.type, 256 * columns)}}};
  for (auto const& [module, first_in_module, first_in_base, rows] : placements) {
    recipe.settings += formatted(";{} {} {} {} {} {} {}", name_of(module->kind), module->scale, module->is_transposed,
                                 module->magnitude_is_of_inputs, first_in_module, first_in_base, rows);
    for (tensor const* part :
         {module->first.whole, module->first.up, module->first.down, module->first.core, module->second.whole,
          module->second.up, module->second.down, module->second.core, module->magnitude}) {
      recipe.settings += part != nullptr ? formatted(",{} {}", name_of(part->type), shape_text(part->dims)) : ",";
      if (part != nullptr) recipe.inputs.push_back({part->where, part->bytes()});
    }
    // Norms of columns come from all rows.
    if (module->magnitude != nullptr && (module->magnitude_is_of_inputs || module->is_transposed))
      recipe.inputs.push_back({base.where, base.bytes()});
  }
  return recipe;
}

class updated_source final : public view_source {
 public:
  updated_source(kernels::backend const& host, tensor base, std::vector<placement> placements, double strength)
      : view_source{recipe_of_updates(base, placements, strength)},
        host_{host},
        base_{std::move(base)},
        placements_{std::move(placements)},
        strength_{strength} {}

  [[nodiscard]] std::unique_ptr<reader> open(std::uint64_t offset, std::uint64_t bytes) const override {
    std::uint64_t const columns = placements_[0].module->columns;
    // Whole patches of the product's kernel.
    std::uint64_t const rows = 6 * std::max<std::uint64_t>(1, 4096 / columns);
    std::uint64_t const unit_bytes = rows * columns * sizeof(float);
    std::uint64_t const total = base_.count() * sizeof(float);
    std::uint64_t const begin = offset - offset % unit_bytes;
    std::uint64_t const end = std::min(total, round_up(offset + bytes, unit_bytes));
    auto const input = std::make_shared<value_reader>(base_, begin / sizeof(float), (end - begin) / sizeof(float));
    std::shared_ptr<kernels::matrix_unit> const unit = host_.open_matrix_unit();
    return read_in_units(offset, unit_bytes, total,
                         [=, all = loaded(bytes, total)](std::uint64_t number, byte_span out) {
                           std::span const values{reinterpret_cast<float*>(out.data()), out.size() / sizeof(float)};
                           input->read(values);
                           for (loaded_placement const& one : *all) one.apply(*unit, number * rows, values);
                         });
  }

 private:
  /// The factors stay in memory until every byte has been asked for once.
  std::shared_ptr<std::vector<loaded_placement> const> loaded(std::uint64_t bytes, std::uint64_t total) const {
    std::lock_guard const lock{mutex_};
    if (!loaded_) {
      std::vector<loaded_placement> all;
      all.reserve(placements_.size());
      for (placement const& place : placements_) all.emplace_back(host_, base_, place, strength_);
      loaded_ = std::make_shared<std::vector<loaded_placement> const>(std::move(all));
      bytes_asked_ = 0;
    }
    return (bytes_asked_ += bytes) < total ? loaded_ : std::exchange(loaded_, nullptr);
  }

  kernels::backend const& host_;
  tensor base_;
  std::vector<placement> placements_;
  double strength_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<std::vector<loaded_placement> const> loaded_;
  mutable std::uint64_t bytes_asked_ = 0;
};

}  // namespace

tensor with_rows(tensor const& base, trained_rows const& given) {
  if (base.dims.size() != 2 || given.values->dims[1] != base.dims[1] || !is_fractional(base.type) ||
      std::ranges::any_of(given.rows, [&](std::uint64_t row) { return row >= base.dims[0]; }))
    fail(errc::refused, "its trained tokens do not fit '{}', {} {}", base.name, base.type_name(),
         shape_text(base.dims));
  std::map<std::uint64_t, std::uint64_t> places;
  for (std::size_t i = 0; i < given.rows.size(); ++i) places[given.rows[i]] = i;
  tensor const old_rows{{base.name, dtype::f32, base.dims}, converted(base, dtype::f32).where};
  tensor const new_rows{{base.name, dtype::f32, given.values->dims}, converted(*given.values, dtype::f32).where};
  std::vector<tensor> runs;
  std::uint64_t next = 0;
  for (auto const& [row, place] : places) {
    if (row > next) runs.push_back(slice_of(old_rows, 0, next, row - next));
    runs.push_back(slice_of(new_rows, 0, place, 1));
    next = row + 1;
  }
  if (next < base.dims[0]) runs.push_back(slice_of(old_rows, 0, next, base.dims[0] - next));
  return concatenated(runs, 0);
}

tensor with_updates(kernels::backend const& host, tensor const& base, std::vector<placement> placements,
                    double strength) {
  return {{base.name, dtype::f32, base.dims},
          {std::make_shared<updated_source>(host, base, std::move(placements), strength)}};
}

}  // namespace gpudiff::adapters
