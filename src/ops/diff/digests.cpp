#include "ops/diff/digests.hpp"

#include <deque>

#include "core/text.hpp"
#include "engine/measures/digest.hpp"
#include "formats/fingerprint/read.hpp"

namespace gpudiff {
namespace {

bool is_fingerprint(model const& input) { return input.stored->format == file_format::fingerprint; }

/// Cuts pairs into pieces for which each side has a digest, or can be read for one.
class digest_comparer {
 public:
  explicit digest_comparer(comparison const& result)
      : is_recorded_{is_fingerprint(result.inputs[0]), is_fingerprint(result.inputs[1])},
        has_shapes_{has_shapes(result)} {}

  /// Two digests. Those of a side that is read are there after the scan.
  using piece = std::array<hash128 const*, 2>;

  /// Empty if the digests do not cover the pair.
  std::vector<piece> cut(tensor_pair const& pair) {
    std::array const views{pair.a, pair.b};
    if (has_shapes_ && !pair.same_type()) return {};
    std::vector<std::pair<std::uint64_t, std::array<recorded_piece, 2>>> cuts;
    std::uint64_t offset = 0;
    do {
      std::optional<std::array<recorded_piece, 2>> found = largest_at(views, offset);
      if (!found) return {};
      cuts.emplace_back(offset, *found);
      offset += bytes_of(pair.a->type, element_count((*found)[0].dims));
    } while (has_shapes_ && offset < pair.a->bytes());
    return vector_from(cuts, [&](auto const& one) {
      return piece{digest_of(0, *pair.a, one.first, one.second[0]), digest_of(1, *pair.b, one.first, one.second[1])};
    });
  }

  void read(engine& runner) { runner.scan(plan_of(measures_)); }

 private:
  [[nodiscard]] std::optional<std::array<recorded_piece, 2>> largest_at(std::array<tensor const*, 2> const& views,
                                                                        std::uint64_t offset) const {
    std::size_t const lead = is_recorded_[0] ? 0 : 1;
    for (recorded_piece const& ours : recorded_pieces_at(*views.at(lead), offset)) {
      if (!is_recorded_[0] || !is_recorded_[1]) return std::array{ours, ours};
      for (recorded_piece const& theirs : recorded_pieces_at(*views[1], offset)) {
        if (!has_shapes_ || theirs.dims == ours.dims) return std::array{ours, theirs};
      }
    }
    return std::nullopt;
  }

  hash128 const* digest_of(std::size_t side, tensor const& view, std::uint64_t offset, recorded_piece const& cut) {
    if (is_recorded_.at(side)) return &recorded_.emplace_back(cut.digest);
    tensor const& values = pieces_.emplace_back(
        tensor{{view.name, view.type, has_shapes_ ? cut.dims : view.dims}, view.where.after(offset)});
    return &measures_.emplace_back(values).found;
  }

  std::array<bool, 2> is_recorded_;
  bool has_shapes_;
  std::deque<hash128> recorded_;
  std::deque<tensor> pieces_;
  std::deque<digest_measure> measures_;
};

}  // namespace

bool prepare_for_digests(op_context& context, std::vector<model>& inputs) {
  auto const report = std::ranges::find_if(inputs, is_fingerprint);
  if (report == inputs.end()) return false;
  job const& task = context.task();
  for (char const* option : {"allow_rounding", "max_rel_l2", "atol", "rtol", "inside", "adapter"}) {
    value const& given = task.options[option];
    if (given.is_set() && (given.if_number() != 0 || std::string_view{option} == "max_rel_l2")) {
      fail(errc::usage, "{}: --{} needs values, and a fingerprint report has only digests", report->path,
           replace_all(option, "_", "-"));
    }
  }
  if (task.flag("structure_only") && lacks_shapes(*report->stored))
    fail(errc::usage, "{}: this report is too old to have shapes; run `fingerprint` again", report->path);
  for (model& input : inputs) {
    context.show(input, view::stored);
    input.tensors = context.select(*input.index);
  }
  return true;
}

bool has_shapes(comparison const& result) {
  return !result.by_digests || std::ranges::none_of(result.inputs, [](model const& input) {
    return is_fingerprint(input) && lacks_shapes(*input.stored);
  });
}

void compare_digests(op_context& context, comparison& result) {
  digest_comparer comparer{result};
  std::vector<std::vector<digest_comparer::piece>> pieces;
  for (tensor_pair const& pair : result.aligned.pairs) {
    if (has_shapes(result) && !pair.same_shape()) continue;
    if (std::vector<digest_comparer::piece> found = comparer.cut(pair); !found.empty()) {
      pieces.push_back(std::move(found));
      result.compared.push_back({pair});
    } else {
      result.not_compared.push_back(pair.a);
    }
  }
  comparer.read(context.runner());
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    compared_pair& entry = result.compared[i];
    bool const differs = std::ranges::any_of(pieces[i], [](auto const& two) { return *two[0] != *two[1]; });
    entry.found.count = std::max(entry.pair.a->count(), entry.pair.b->count());
    entry.found.sums.changed = differs ? 1 : 0;
    entry.judged = differs ? closeness::apart : closeness::equal;
    result.total.merge(entry.found);
  }
  if (!result.not_compared.empty()) {
    context.warn(formatted("not compared, since a digest holds only for one dtype and arrangement: {}",
                           join_some(names_of(result.not_compared))));
  }
}

}  // namespace gpudiff
