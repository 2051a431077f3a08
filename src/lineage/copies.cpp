#include "lineage/descent.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace gpudiff::lineage {
namespace {

/// How a model stores its matrices.
struct storage {
  /// The relative L2 error that this should cost.
  double error = 0;
  /// The type that costs most of it.
  std::string type_name{};
  bool is_quantized = false;
  /// How many values its different matrices and kernels have.
  std::uint64_t values = 0;
};

storage storage_of(indexed_model const& model) {
  storage found;
  std::map<std::string, double> rounding;
  std::set<hash128> seen;
  double squares = 0;
  for (sketched_tensor const* one : model.tensors) {
    if (squeezed(one->header.dims).size() > 1 && seen.insert(one->found.digest.value()).second)
      found.values += one->header.count();
  }
  for (std::uint32_t const place : model.matrices) {
    sketched_tensor const& one = model.at(place);
    squares += one.found.squares;
    found.error += one.rounding;
    found.is_quantized = found.is_quantized || one.is_quantized;
    double const own = rounding[one.type_name] += one.rounding;
    if (found.type_name.empty() || own > rounding[found.type_name]) found.type_name = one.type_name;
  }
  found.error = std::sqrt(found.error / squares);
  if (!std::isfinite(found.error)) found.error = 0;
  found.is_quantized = found.is_quantized || found.type_name.starts_with("F8_");
  return found;
}

/// Whether B differs from A by no more than B's types explain.
bool is_rounded_from(indexed_model const& a, indexed_model const& b, bool is_quantized) {
  // A quantizer's error depends on the weights' tails, and its input may have been a BF16 copy.
  double const limit = is_quantized ? 1.5 : 1.25;
  double const least_error = is_quantized ? 0.002 : 0;
  constexpr double limit_of_one = 3;
  double ratios = 0;
  double rounded = 0;
  for (tensor_link const& link : link_tensors(a, b).links) {
    sketched_tensor const& from = a.at(link.a);
    sketched_tensor const& to = b.at(link.b);
    bool const is_converted = from.type_name != to.type_name;
    double const expected = (is_converted ? to.rounding : 0) + least_error * least_error * to.found.squares;
    double const squares = squared_distance(from.found, to.found, link.is_transposed);
    if (!(squares <= limit_of_one * limit_of_one * expected)) return false;
    if (!is_converted || !b.is_matrix[link.b]) continue;
    ratios += squares / expected;
    ++rounded;
  }
  return rounded != 0 && ratios <= limit * limit * rounded;
}

class copy_finder {
 public:
  explicit copy_finder(relations const& table) : table_{table}, is_copy_(table.size()) {
    for (std::size_t i = 0; i < table.size(); ++i) {
      stored_.push_back(storage_of(table.model(i)));
      finest_first_.push_back(i);
    }
    std::ranges::stable_sort(finest_first_, {}, [&](std::size_t i) { return stored_[i].error; });
  }

  std::vector<edge> find() {
    // Of equal values, the narrowest type is the one that may have been rounded from a third.
    for (std::size_t const b : finest_first_) find_equal(b);
    for (std::size_t const b : finest_first_) {
      if (!is_copy_[b]) find_finer(b);
    }
    return std::move(edges_);
  }

 private:
  [[nodiscard]] bool may_be_source(std::size_t a, std::size_t b) const {
    return a != b && !is_copy_[a] && table_.of(a, b).are_related && !table_.of(a, b).is_subset &&
           table_.model(a).source->unread_weights.empty() && table_.model(b).source->unread_weights.empty() &&
           table_.model(a).source->settings == table_.model(b).source->settings;
  }

  void add(edge link) {
    is_copy_[link.b] = true;
    edges_.push_back(std::move(link));
  }

  void find_equal(std::size_t b) {
    std::optional<std::size_t> best;
    for (std::size_t const a : finest_first_) {
      if (!may_be_source(a, b) || table_.of(a, b).squares != 0 || table_.of(a, b).distance != 0) continue;
      bool const is_narrower = stored_[a].error > 1.01 * stored_[b].error;
      bool const is_as_wide = stored_[a].error >= 0.99 * stored_[b].error;
      if (stored_[a].values == stored_[b].values && (is_narrower || (is_as_wide && a < b && !best))) best = a;
    }
    if (!best) return;
    std::string const& type = stored_[*best].type_name;
    add({*best, b, edge_kind::cast, false,
         type == stored_[b].type_name
             ? "their weights have equal sketches, but their tensors are stored differently"
             : formatted("their weights have equal sketches, in {} and {}", type, stored_[b].type_name)});
  }

  void find_finer(std::size_t b) {
    constexpr std::size_t most_tried = 8;
    storage const& own = stored_[b];
    auto const cost_of = [&](std::size_t a) { return table_.of(a, b).cost; };
    std::vector<std::size_t> sources;
    for (std::size_t const a : finest_first_) {
      if (stored_[a].error < own.error / 1.5 && may_be_source(a, b) && cost_of(a) <= 3 * own.error)
        sources.push_back(a);
    }
    std::ranges::stable_sort(sources, {}, cost_of);
    sources.resize(std::min(sources.size(), most_tried));
    std::erase_if(sources,
                  [&](std::size_t a) { return !is_rounded_from(table_.model(a), table_.model(b), own.is_quantized); });
    if (sources.empty()) return;
    std::string why = formatted("by their sketches they differ by what rounding {} to {} explains",
                                stored_[sources[0]].type_name, own.type_name);
    std::vector<std::string> rivals;
    for (std::size_t const a : std::span{sources}.subspan(1)) {
      if (cost_of(a) <= 1.01 * cost_of(sources[0])) rivals.push_back(table_.model(a).source->path());
    }
    if (!rivals.empty()) why += "; as near: " + join_some(rivals);
    // Two quantizations of a model that is absent lie as near each other.
    add({sources[0], b, own.is_quantized ? edge_kind::quantized : edge_kind::cast, !stored_[sources[0]].is_quantized,
         std::move(why)});
  }

  relations const& table_;
  std::vector<storage> stored_;
  std::vector<std::size_t> finest_first_;
  std::vector<bool> is_copy_;
  std::vector<edge> edges_;
};

}  // namespace

std::vector<edge> find_copies(relations const& table) { return copy_finder{table}.find(); }

}  // namespace gpudiff::lineage
