#include "lineage/tensor_links.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "content/pair_by_content.hpp"
#include "core/text.hpp"
#include "models/names.hpp"

namespace gpudiff::lineage {
namespace {

using link_list = std::vector<tensor_link>;
using place_list = std::vector<std::uint32_t>;

/// 3 for a matrix that is wide enough to be told from a random one, less for weaker evidence, and 0 for none.
int weight_as_evidence(sketched_tensor const& one) {
  constexpr std::uint64_t least_side = 16;
  shape const dims = squeezed(one.header.dims);
  std::uint64_t const count = one.header.count();
  if (!(one.found.spread > 0) || !std::isfinite(one.found.spread) || count < least_side) return 0;
  return dims.size() < 2 ? 1 : std::min(dims[0], count / dims[0]) < least_side ? 2 : 3;
}

link_list links_by_name(indexed_model const& a, indexed_model const& b) {
  link_list links;
  for (std::uint32_t i = 0, j = 0; i < a.keys.size() && j < b.keys.size();) {
    if (a.keys[i] == b.keys[j]) {
      links.push_back({i++, j++});
    } else {
      ++(a.keys[i] < b.keys[j] ? i : j);
    }
  }
  return links;
}

/// For each side, the matrices that have no near partner.
std::array<place_list, 2> far_matrices(indexed_model const& a, indexed_model const& b, link_list const& links) {
  std::array has_near{std::vector<bool>(a.keys.size()), std::vector<bool>(b.keys.size())};
  for (tensor_link const& link : links) {
    if (a.is_matrix[link.a] && is_near(a.at(link.a), b.at(link.b), link.is_transposed))
      has_near[0][link.a] = has_near[1][link.b] = true;
  }
  std::array far{a.matrices, b.matrices};
  for (std::size_t side = 0; side < 2; ++side)
    std::erase_if(far.at(side), [&](std::uint32_t place) { return has_near.at(side)[place]; });
  return far;
}

/// A look at a few buckets, which rules out most unrelated pairs.
bool may_be_near(sketch const& a, sketch const& b, bool is_transposed) {
  constexpr std::size_t looked_at = 32;
  std::size_t const size = a.sums.size();
  if (size != b.sums.size() || size <= looked_at) return true;
  double product = 0;
  double squares = 0;
  for (std::size_t i = 0; i < looked_at; ++i) {
    double const ours = a.sums[i];
    double const theirs = b.sums[is_transposed ? (size - i) & (size - 1) : i];
    product += ours * theirs;
    squares += ours * ours + theirs * theirs;
  }
  return 6 * product > squares;
}

/// Tries a few of the matrices that names left far, since trying all would take long for each pair of strangers.
bool has_moved_matrix(indexed_model const& few, place_list const& of_few, indexed_model const& many,
                      place_list const& of_many) {
  constexpr std::size_t tries = 6;
  constexpr double golden_ratio = 0.618034;  // Its multiples meet every kind of matrix, whatever a layer's length.
  for (std::size_t k = 0; k < std::min(tries, of_few.size()); ++k) {
    double const share = std::fmod(golden_ratio * static_cast<double>(k + 1), 1);
    std::uint32_t const place =
        of_few[of_few.size() <= tries ? k : static_cast<std::size_t>(share * static_cast<double>(of_few.size()))];
    for (std::uint32_t const other : of_many) {
      if (few.forms[place] != many.forms[other]) continue;
      for (bool const is_transposed : {false, true}) {
        if (may_be_near(few.at(place).found, many.at(other).found, is_transposed) &&
            is_near(few.at(place), many.at(other), is_transposed))
          return true;
      }
    }
  }
  return false;
}

link_list links_by_content(indexed_model const& a, indexed_model const& b) {
  auto const buckets_of = [](indexed_model const& model) {
    return std::ranges::max(model.tensors, {}, [](auto const* one) { return one->found.sums.size(); })
        ->found.sums.size();
  };
  auto const candidate_of = [buckets = std::min(buckets_of(a), buckets_of(b))](sketched_tensor const* one) {
    return content::candidate_of(one->header, one->found, buckets);
  };
  std::vector<content::candidate> ours = vector_from(a.tensors, candidate_of);
  std::vector<content::candidate> theirs = vector_from(b.tensors, candidate_of);
  return vector_from(content::match_candidates(ours, theirs, {}), [&](content::match const& one) {
    return tensor_link{static_cast<std::uint32_t>(one.a - ours.data()),
                       static_cast<std::uint32_t>(one.b - theirs.data()), one.is_transposed};
  });
}

link_list joined(link_list by_name, link_list by_content, indexed_model const& a, indexed_model const& b) {
  std::array is_named{std::vector<bool>(a.keys.size()), std::vector<bool>(b.keys.size())};
  std::array is_matched = is_named;
  for (tensor_link const& link : by_name) is_named[0][link.a] = is_named[1][link.b] = true;
  for (tensor_link& link : by_content) {
    is_matched[0][link.a] = is_matched[1][link.b] = true;
    link.is_of_diff = !is_named[0][link.a] && !is_named[1][link.b];
  }
  for (tensor_link& link : by_name) link.is_of_descent = !is_matched[0][link.a] && !is_matched[1][link.b];
  append(by_name, by_content);
  return by_name;
}

/// The start of a name up to its first number, and that number. Both are empty outside the layers.
std::pair<std::string, std::string> layer_of(std::string const& name) {
  std::size_t const first = name.find_first_of("0123456789");
  std::size_t const end = name.find_first_not_of("0123456789", first);
  if (end == std::string::npos) return {};
  return {name.substr(0, first), name.substr(first, end - first)};
}

/// Whether a stack has both layers that the other model took, and layers that it did not.
bool has_layers_left_out(indexed_model const& larger, place_list const& far) {
  std::map<std::string, std::map<std::string, bool>> is_taken;
  for (std::uint32_t const place : larger.matrices) {
    auto const [stack, number] = layer_of(larger.at(place).header.name);
    is_taken[stack][number] |= !std::ranges::binary_search(far, place);
  }
  return std::ranges::any_of(is_taken, [](auto const& stack) {
    auto const taken = std::ranges::count_if(stack.second, [](auto const& layer) { return layer.second; });
    return taken != 0 && taken != std::ssize(stack.second);
  });
}

}  // namespace

std::vector<indexed_model> index_models(std::vector<sketched_model const*> const& models) {
  std::map<std::pair<std::string, shape>, std::uint32_t> keys;
  std::map<shape, std::uint32_t> forms;
  std::map<std::string, std::string> plain_names;
  return vector_from(models, [&](sketched_model const* source) {
    std::vector<std::pair<std::uint32_t, sketched_tensor const*>> keyed;
    int strongest = 1;
    for (sketched_tensor const& one : source->tensors) {
      auto const [plain, is_new] = plain_names.try_emplace(one.header.name);
      if (is_new) plain->second = plain_name(one.header.name);
      keyed.emplace_back(keys.try_emplace({plain->second, one.header.dims}, keys.size()).first->second, &one);
      strongest = std::max(strongest, weight_as_evidence(one));
    }
    std::ranges::sort(keyed);
    indexed_model index{source};
    for (auto const& [key, one] : keyed) {
      index.is_matrix.push_back(weight_as_evidence(*one) == strongest);
      if (index.is_matrix.back()) index.matrices.push_back(static_cast<std::uint32_t>(index.keys.size()));
      index.tensors.push_back(one);
      index.keys.push_back(key);
      index.forms.push_back(forms.try_emplace(content::form_of(one->header.dims), forms.size()).first->second);
      index.values.push_back(one->header.count());
    }
    return index;
  });
}

tensor_links link_tensors(indexed_model const& a, indexed_model const& b) {
  tensor_links found{links_by_name(a, b)};
  std::array<place_list, 2> far = far_matrices(a, b, found.links);
  bool const a_is_smaller = a.matrices.size() <= b.matrices.size();

  if (a_is_smaller ? has_moved_matrix(a, far[0], b, far[1]) : has_moved_matrix(b, far[1], a, far[0])) {
    link_list all = joined(found.links, links_by_content(a, b), a, b);
    link_list of_descent = all;
    std::erase_if(of_descent, [](tensor_link const& link) { return !link.is_of_descent; });
    std::array<place_list, 2> const still_far = far_matrices(a, b, of_descent);
    if (still_far[0].size() < far[0].size()) {
      found.links = std::move(all);
      far = still_far;
    }
  }
  found.is_subset = a.matrices.size() != b.matrices.size() && far[0].size() != a.matrices.size() &&
                    (a_is_smaller ? has_layers_left_out(b, far[1]) : has_layers_left_out(a, far[0]));
  return found;
}

bool is_near(double squared_distance, sketch const& a, sketch const& b) {
  // Unrelated tensors are at 1, and those of distilled models at up to 0.5.
  constexpr double limit = 0.7;
  return squared_distance <= limit * limit * (a.spread + b.spread);
}

bool is_near(sketched_tensor const& a, sketched_tensor const& b, bool is_transposed) {
  return is_near(squared_distance(a.found, b.found, is_transposed), a.found, b.found);
}

}  // namespace gpudiff::lineage
