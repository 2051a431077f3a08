#include "lineage/tree.hpp"

#include <algorithm>

namespace gpudiff::lineage {
namespace {

class tree_builder {
 public:
  explicit tree_builder(descent const& found)
      : found_{found}, edges_of_(found.models.size()), is_drawn_(found.models.size()) {
    std::set<std::size_t> hung_merges;
    for (edge const& link : found.edges) {
      if (link.kind == edge_kind::merge && !hung_merges.insert(link.b).second) continue;
      edges_of_[link.a].push_back(&link);
      edges_of_[link.b].push_back(&link);
    }
  }

  std::vector<tree_line> build() {
    std::vector<std::size_t> models(found_.models.size());
    for (std::size_t i = 0; i < models.size(); ++i) models[i] = i;
    std::vector const ranks = vector_from(models, [&](std::size_t model) { return rank_as_root(model); });
    std::ranges::stable_sort(models, {}, [&](std::size_t model) { return ranks[model]; });
    for (std::size_t const model : models) {
      if (!is_drawn_[model]) draw(model);
    }
    return std::move(lines_);
  }

 private:
  /// The lowest of a family is its root. Where no record tells, that is the model with the most relatives.
  [[nodiscard]] std::tuple<std::size_t, bool, bool, std::ptrdiff_t> rank_as_root(std::size_t model) const {
    bool is_derived = false;
    bool is_recorded_base = false;
    std::ptrdiff_t relatives = 0;
    for (edge const* link : edges_of_[model]) {
      bool const is_trained = link->kind == edge_kind::fine_tune || link->kind == edge_kind::subset;
      is_derived = is_derived || (link->b == model && (link->is_directed || link->kind != edge_kind::fine_tune));
      is_recorded_base = is_recorded_base || (link->a == model && link->is_directed && is_trained);
      relatives += is_trained ? 1 : 0;
    }
    return {found_.families[model], is_derived, !is_recorded_base, -relatives};
  }

  void draw(std::size_t root) {
    // A run's saves are a long chain, which must not leave the screen.
    constexpr std::size_t deepest_indent = 12;
    std::vector<std::pair<tree_line, std::string>> waiting{{{root}, ""}};
    is_drawn_[root] = true;
    while (!waiting.empty()) {
      auto const [line, indent] = std::move(waiting.back());
      waiting.pop_back();
      lines_.push_back(line);
      std::vector<tree_line> children;
      for (edge const* link : edges_of_[line.model]) {
        std::size_t const other = link->a == line.model ? link->b : link->a;
        if (!is_drawn_[other]) children.push_back({other, line.depth + 1, link});
        is_drawn_[other] = true;
      }
      std::ranges::sort(children, std::greater{}, [](tree_line const& one) {
        return std::pair{one.link->kind, one.model};
      });
      for (tree_line& child : children) {
        bool const is_last = &child == &children.front();
        child.branches = indent + (is_last ? "└─ " : "├─ ");
        waiting.emplace_back(child, child.depth >= deepest_indent ? indent : indent + (is_last ? "   " : "│  "));
      }
    }
  }

  descent const& found_;
  std::vector<std::vector<edge const*>> edges_of_;
  std::vector<bool> is_drawn_;
  std::vector<tree_line> lines_;
};

}  // namespace

std::vector<tree_line> lay_out_tree(descent const& found) { return tree_builder{found}.build(); }

}  // namespace gpudiff::lineage
