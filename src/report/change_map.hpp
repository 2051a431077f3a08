#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/text.hpp"
#include "report/report.hpp"

namespace gpudiff {

/// A tensor's name split at its first number: `model.layers.3` and `mlp.up_proj`.
struct layer_and_module {
  std::string layer;
  std::string module;
};
layer_and_module split_name(std::string_view name);

/// Collects the relative change of groups of tensors, for a chart.
class change_map {
 public:
  static constexpr char const* quantity = "Relative change";

  /// `moved` and `size` are sums of squares, or `moved` is `chart::not_finite`.
  void add(std::string const& row, std::size_t column, double moved, double size);

  /// Rows are in natural order. Past `most_rows`, those that moved most are kept.
  [[nodiscard]] chart to_chart(std::string title, std::vector<std::string> columns, std::size_t most_rows) const;

 private:
  struct sums {
    double moved = 0;
    double size = 0;
  };
  struct naturally {
    bool operator()(std::string const& a, std::string const& b) const { return natural_less(a, b); }
  };
  std::map<std::string, std::map<std::size_t, sums>, naturally> rows_;
};

}  // namespace gpudiff
