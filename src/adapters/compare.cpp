#include "adapters/compare.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "adapters/factorise.hpp"
#include "adapters/update.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"

namespace gpudiff::adapters {
namespace {

struct module_piece {
  module_update const* module;
  piece part;
};

/// The rows of two modules that change the same rows of a base. A side may be null.
struct module_match {
  module_update const* a;
  module_update const* b;
  overlap rows;
  std::string name;
};

std::vector<module_piece> all_pieces(adapter const& updates) {
  std::vector<module_piece> pieces;
  for (module_update const& module : updates.modules) {
    for (piece const& part : pieces_of(module.path, module.rows)) pieces.push_back({&module, part});
  }
  return pieces;
}

std::string name_of_piece(module_piece const& one) {
  module_path path = one.part.rows == one.module->rows ? one.module->path : one.part.path;
  if (one.part.rows != one.module->rows) path.name = with_dots(path.name).value_or(path.name);
  return path.shown() + (one.module->leaf == "weight" ? "" : "." + one.module->leaf);
}

std::vector<module_match> match_modules(adapter const& a, adapter const& b) {
  std::vector<module_piece> const theirs = all_pieces(b);
  std::multimap<std::string, module_piece const*> by_key;
  for (module_piece const& one : theirs) by_key.emplace(one.part.key() + one.module->leaf, &one);
  std::vector<module_match> matches;
  std::set<module_piece const*> used;
  for (module_piece const& mine : all_pieces(a)) {
    std::uint64_t covered = 0;
    auto const [first, last] = by_key.equal_range(mine.part.key() + mine.module->leaf);
    for (auto next = first; next != last; ++next) {
      module_piece const& other = *next->second;
      std::optional<overlap> const shared = overlap_of(mine.part, other.part);
      if (!shared) continue;
      bool const are_whole = mine.part.rows == mine.module->rows && other.part.rows == other.module->rows;
      if (mine.module->columns != other.module->columns || (are_whole && mine.part.rows != other.part.rows))
        fail(errc::refused, "module '{}' has other shapes in the two, so they are for different bases",
             name_of_piece(mine));
      matches.push_back({mine.module, other.module, *shared, name_of_piece(mine)});
      used.insert(&other);
      covered += shared->rows;
    }
    if (covered == 0)
      matches.push_back({mine.module, nullptr, {mine.part.first_row, 0, mine.part.rows}, name_of_piece(mine)});
  }
  for (module_piece const& other : theirs) {
    if (!used.contains(&other))
      matches.push_back({nullptr, other.module, {0, other.part.first_row, other.part.rows}, name_of_piece(other)});
  }
  return matches;
}

kernels::pair_partial sums_of(kernels::backend const& host, module_match const& match) {
  // A lone module is held against itself, and the absent side's sums are then struck out.
  update const a{host, match.a != nullptr ? *match.a : *match.b, 1};
  update const b{host, match.b != nullptr ? *match.b : *match.a, 1};
  std::size_t const first_a = match.a != nullptr ? match.rows.first_in_a : match.rows.first_in_b;
  std::size_t const first_b = match.b != nullptr ? match.rows.first_in_b : match.rows.first_in_a;
  kernels::pair_partial sums{};
  if (a.factors() != nullptr && b.factors() != nullptr) {
    kernels::matrix_view const up_a = a.factors()->up.some_rows(first_a, match.rows.rows);
    kernels::matrix_view const up_b = b.factors()->up.some_rows(first_b, match.rows.rows);
    sums.sum_aa = inner_product(up_a, a.factors()->down, up_a, a.factors()->down);
    sums.sum_bb = inner_product(up_b, b.factors()->down, up_b, b.factors()->down);
    sums.sum_ab = inner_product(up_a, a.factors()->down, up_b, b.factors()->down);
  } else {
    std::unique_ptr<kernels::matrix_unit> const unit = host.open_matrix_unit();
    for (std::size_t row = 0; row < match.rows.rows; row += 24) {
      matrix left = matrix::zeros(std::min<std::size_t>(24, match.rows.rows - row),
                                  (match.a != nullptr ? match.a : match.b)->columns);
      matrix right = left;
      a.add_rows(*unit, first_a + row, left.rows, left.values.data());
      b.add_rows(*unit, first_b + row, left.rows, right.values.data());
      sums.sum_aa += dot(left.values, left.values);
      sums.sum_bb += dot(right.values, right.values);
      sums.sum_ab += dot(left.values, right.values);
    }
  }
  if (match.a == nullptr) sums.sum_aa = sums.sum_ab = 0;
  if (match.b == nullptr) sums.sum_bb = sums.sum_ab = 0;
  sums.sum_dd = std::max(0.0, sums.sum_aa + sums.sum_bb - 2 * sums.sum_ab);
  return sums;
}

/// Of these rows; all of them if they go by columns.
std::vector<float> magnitudes_at(module_update const* module, std::size_t first, std::size_t rows) {
  if (module == nullptr || module->magnitude == nullptr) return {};
  std::vector<float> all = load_matrix(*module->magnitude).values;
  if (module->magnitude_is_of_inputs || module->is_transposed) return all;
  return {&all[first], &all[first] + rows};
}

}  // namespace

bool adapter_comparison::is_same_update() const {
  return !has_whole_tensors && !modules.empty() && std::ranges::all_of(modules, [](module_difference const& one) {
    return one.found.count != 0 && !one.has_other_magnitudes && one.found.sums.sum_dd <= 1e-12 * one.found.sums.sum_aa;
  });
}

adapter_comparison compare_adapters(engine& runner, adapter const& a, adapter const& b, bool reads_values) {
  std::vector<module_match> const matches = match_modules(a, b);
  adapter_comparison result{
      std::vector<module_difference>(matches.size()), {}, !a.replacements.empty() || !b.replacements.empty()};
  parallel_for(matches.size(), runner.threads(), [&](std::size_t i) {
    runner.watcher().throw_if_stopped();
    module_match const& match = matches[i];
    module_difference& found = result.modules[i] = {match.name};
    if (match.a != nullptr) found.rank_a = match.a->rank;
    if (match.b != nullptr) found.rank_b = match.b->rank;
    found.is_scaled_otherwise = match.a != nullptr && match.b != nullptr &&
                                (match.a->scale != match.b->scale || match.a->is_transposed != match.b->is_transposed);
    if (!reads_values) return;
    found.found = {match.rows.rows * (match.a != nullptr ? match.a : match.b)->columns, sums_of(runner.host(), match)};
    found.has_other_magnitudes = magnitudes_at(match.a, match.rows.first_in_a, match.rows.rows) !=
                                 magnitudes_at(match.b, match.rows.first_in_b, match.rows.rows);
  });
  for (module_difference const& one : result.modules) result.total.merge(one.found);
  return result;
}

}  // namespace gpudiff::adapters
