#pragma once

#include "lineage/descent.hpp"

// The weighted sum of some models that lies nearest to another. Distances alone give it, so no sketch is read again.
namespace gpudiff::lineage {

/// With weights that add up to one, of any sign.
merged_model nearest_sum_of(relations const& table, std::size_t child, std::vector<std::size_t> const& parents);

/// With positive weights, for up to eight of the candidates.
merged_model nearest_average_among(relations const& table, std::size_t child, std::span<std::size_t const> candidates);

}  // namespace gpudiff::lineage
