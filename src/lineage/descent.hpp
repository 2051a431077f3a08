#pragma once

#include "core/enum_names.hpp"
#include "lineage/relations.hpp"

// What came from what. docs/lineage.md gives the rules and the reasons for their constants.
namespace gpudiff::lineage {

enum class edge_kind { duplicate, cast, quantized, fine_tune, subset, merge };

constexpr std::array<std::string_view, 6> names_of_enum(edge_kind /*tag*/) {
  return {"duplicate", "cast", "quantized", "fine_tune", "subset", "merge"};
}

struct edge {
  std::size_t a, b;
  edge_kind kind;
  /// Evidence shows that A came first.
  bool is_directed;
  std::string why;
};

struct parent {
  std::size_t model;
  /// NaN where a record names the parent and no weight describes its part.
  double weight;
};

struct merged_model {
  std::size_t model;
  /// The heaviest first.
  std::vector<parent> parents;
  /// Its squared distance from the weighted sum of its parents.
  double residual = 0;
  /// Empty if it was found from the sketches alone.
  std::string recorded_method{};
};

/// For each model, the first that has the same digests, which may be itself.
std::vector<std::size_t> first_duplicates(std::span<sketched_model const> models);

/// An edge to each model B that is another's values in another type or arrangement.
std::vector<edge> find_copies(relations const& table);

/// Among `models`, which hold no copies. `model_with_digest` resolves a merge's record.
std::vector<merged_model> find_merges(relations const& table, std::vector<std::size_t> const& models,
                                      std::map<std::string, std::size_t> const& model_with_digest);

/// Links what is neither a copy nor a merge to its nearest relative.
std::vector<edge> link_relatives(relations const& table, std::span<edge const> copies,
                                 std::span<merged_model const> merges);

/// All that is known of some models. It names each by its place among them.
struct descent {
  /// Takes the models over.
  descent(std::vector<sketched_model> found, unsigned threads, activity const& watcher);
  descent(descent const&) = delete;
  descent& operator=(descent const&) = delete;
  ~descent() = default;

  /// As `diff` would give it. NaN if nothing pairs.
  [[nodiscard]] double rel_l2(std::size_t a, std::size_t b) const { return table_.rel_l2(row_of_[a], row_of_[b]); }
  /// For a subset, over the layers that were taken.
  [[nodiscard]] double rel_l2(edge const& link) const;

  std::vector<sketched_model> models;
  std::vector<edge> edges;
  std::vector<merged_model> merges;
  /// For each model. They count from 1, in the order of their first members.
  std::vector<std::size_t> families;

 private:
  std::vector<sketched_model const*> set_duplicates_aside();
  void add_edges_of_table();
  void follow_records();

  /// Duplicates share a row of the table.
  std::vector<std::size_t> row_of_, model_of_row_;
  relations table_;
};

}  // namespace gpudiff::lineage
