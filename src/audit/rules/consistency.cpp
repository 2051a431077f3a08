#include "audit/rules/across_tensors.hpp"

#include <algorithm>
#include <cmath>

#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff::audit {
namespace {

bool are_equal(tensor_figures const& a, tensor_figures const& b) {
  if (a.dims != b.dims) return false;
  if (a.type != b.type) return std::abs(a.rms - b.rms) <= 0.02 * a.rms;
  return a.digest && b.digest ? a.digest == b.digest : a.min == b.min && a.max == b.max && a.rms == b.rms;
}

void check_ties(checkpoint_figures const& current, std::vector<finding>& out) {
  for (auto const& [first, second] : current.expected.ties) {
    tensor_figures const* const a = find_figures(&current, first);
    tensor_figures const* const b = find_figures(&current, second);
    if (a != nullptr && b != nullptr && !are_equal(*a, *b))
      out.push_back({rule::inconsistent, first, formatted("its config ties it to {}, whose values differ", second)});
  }
}

bool is_matrix(tensor_figures const& t) {
  return is_fractional(t.type) && t.count() >= 64 &&
         std::ranges::count_if(t.dims, [](auto size) { return size > 1; }) >= 2;
}

/// Of a first save. What becomes zero later has another rule.
void check_zeros(checkpoint_figures const& current, checkpoint_figures const* baseline, std::vector<finding>& out) {
  if (current.step == 0) return;
  std::vector<tensor_figures const*> zeros;
  for (tensor_figures const& t : current.tensors) {
    bool const has_zeros = t.zeros == t.count() || contains(t.expert_rms, 0.0);
    if (has_zeros && t.nan + t.inf == 0 && is_matrix(t) && baseline == nullptr && !is_volatile(t) && !is_average(t))
      zeros.push_back(&t);
  }
  if (zeros.empty()) return;
  // For each kind of layer, how many matrices it has and how many of them are zero.
  std::map<std::string, std::pair<std::size_t, std::size_t>> kinds;
  bool has_values = false;
  for (tensor_figures const& t : current.tensors) {
    auto& [all, zero] = kinds[replace_numbers(t.name, "#")];
    ++all;
    zero += t.zeros == t.count() ? 1 : 0;
    has_values = has_values || (is_matrix(t) && t.zeros != t.count());
  }
  for (tensor_figures const* t : zeros) {
    auto const [all, zero] = kinds[replace_numbers(t->name, "#")];
    // A model of one's own may start a layer of every block at zero.
    bool const is_by_design = !current.expected.is_known && all > 1 && all == zero;
    // Only a layer's weight is sure not to be a buffer.
    bool const may_be_buffer = current.expected.is_known && !t->name.ends_with(".weight") && t->expert_rms.empty();
    if (has_values && (may_be_buffer || is_by_design || is_listed_as("born_zero", t->name))) continue;
    auto const dead = static_cast<std::uint64_t>(std::ranges::count(t->expert_rms, 0.0));
    out.push_back(
        {rule::zeroed, t->name,
         t->zeros == t->count()
             ? formatted("all {} are zero, and a matrix of its kind does not begin so", counted(t->count(), "value"))
             : formatted("it has {} of zeros; the first is expert {}", counted(dead, "expert"),
                         std::ranges::find(t->expert_rms, 0.0) - t->expert_rms.begin())});
  }
}

struct replica_name {
  /// The same on every rank that may hold a copy.
  std::string shared;
  bool is_tensor_parallel;
};

/// For `mp_rank_01_002.X`, `consolidated.01.X` or `rank_1.X`.
std::optional<replica_name> as_replica(std::string const& name) {
  for (std::string_view const start : {"mp_rank_", "consolidated.", "rank_"}) {
    std::size_t const end = name.find_first_not_of("0123456789", start.size());
    if (!name.starts_with(start) || end == start.size() || end == std::string::npos) continue;
    return replica_name{name.substr(name[end] == '.' ? end + 1 : end), start != "rank_"};
  }
  return std::nullopt;
}

bool is_whole_on_every_rank(tensor_figures const& t) {
  return t.dims.size() == 1 && contains(lower_case(t.name), "norm") && !is_listed_as("split_norms", t.name);
}

void check_replicas(checkpoint_figures const& current, checkpoint_figures const* baseline, std::vector<finding>& out) {
  std::map<std::string, std::vector<tensor_figures const*>> copies;
  for (tensor_figures const& t : current.tensors) {
    std::optional<replica_name> const replica = as_replica(t.name);
    if (replica && is_fractional(t.type) && !is_volatile(t) && !contains(t.name, "expert"))
      copies[replica->shared].push_back(&t);
  }
  auto const differing = [](std::vector<tensor_figures const*> const& group) {
    return std::ranges::find_if(group,
                                [&](tensor_figures const* t) { return t == nullptr || !are_equal(*group[0], *t); });
  };
  // Constant ones, such as new norms, are equal also where each rank has a share.
  auto const are_copies = [&](std::vector<tensor_figures const*> const& group) {
    return group.size() > 1 && differing(group) == group.end() && group[0]->min != group[0]->max;
  };
  auto const equal_groups = std::ranges::count_if(
      copies, [&](auto const& entry) { return are_copies(entry.second) && entry.second[0]->dims.size() > 1; });
  auto const matrix_groups =
      std::ranges::count_if(copies, [&](auto const& entry) { return entry.second[0]->dims.size() > 1; });
  for (auto& [shared, group] : copies) {
    // Beside distributed tensors, the first rank's copy of a plain one has no prefix.
    tensor_figures const* const first = find_figures(&current, shared);
    if (first != nullptr) group.insert(group.begin(), first);
    auto const odd = differing(group);
    if (odd == group.end() || (*odd)->dims != group[0]->dims) continue;
    bool const is_replicated =
        first != nullptr || 2 * equal_groups > matrix_groups ||
        (as_replica((*odd)->name).value_or(replica_name{}).is_tensor_parallel && is_whole_on_every_rank(**odd)) ||
        are_copies(vector_from(group, [&](tensor_figures const* t) { return find_figures(baseline, t->name); }));
    if (is_replicated)
      out.push_back({rule::inconsistent, (*odd)->name,
                     formatted("each rank has a copy of it, and it differs from {}", group[0]->name)});
  }
}

}  // namespace

void check_consistency(checkpoint_figures const& current, checkpoint_figures const* baseline,
                       std::vector<finding>& out) {
  // What a baseline shows to be missing is reported once.
  if (std::ranges::count(out, rule::structure, &finding::rule) == 0) append(out, current.expected.broken);
  check_ties(current, out);
  check_zeros(current, baseline, out);
  check_replicas(current, baseline, out);
}

}  // namespace gpudiff::audit
