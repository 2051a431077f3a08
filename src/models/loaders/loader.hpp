#pragma once

#include <map>
#include <set>
#include <span>
#include <unordered_set>
#include "models/loaders/config.hpp"
#include "models/loaders/rule.hpp"

namespace gpudiff {

/// Where a loader puts a stored tensor.
struct live_place {
  /// Its name in the live model; several if it is split.
  std::vector<std::string> names;
  /// Null unless its values are fused, split or moved.
  loading_rule const* conversion = nullptr;
  std::size_t source = 0;
};

/// What holds a matrix in the live model, which decides how a LoRA is put on it.
enum class layer_kind {
  plain,  ///< a linear layer or a convolution
  embedding,
  transposed,  ///< GPT-2's layers, which store inputs by outputs
  parameter,   ///< a module of the model's own, such as a router or a stack of experts
  transposed_parameter,
};

/// What a class holds under any config, by live names with # for a number, and the sizes that this config gives.
struct model_promises {
  /// A module's name stands for its weight.
  std::set<std::string> names;
  /// Their loader makes up for these.
  std::vector<expression> may_lack;
  struct size {
    std::string setting;
    std::uint64_t count;
  };
  /// How many layers each stack has, and how many rows each module with a row for each token.
  std::map<std::string, size> layers, rows;
};

/// As the table spells names: with # for each part that is a number.
std::string table_spelling(std::string const& name);

/// What `from_pretrained` does with the names of one model's tensors, as components/loaders.json has it.
///
/// The table has the live names of each class with its default config, and another config may add some. So a name that
/// is not known to be live is not thereby known to be wrong.
class loader {
 public:
  /// That of the class in `architectures`, or else that of the config's type which fits the `stored` names best. None
  /// for a model that has code of its own, or is newer than the table.
  static std::optional<loader> of(value const& config, std::span<std::string const> stored);

  /// Whether transformers renames the tensors of a type or of one of its parts, which is known also where its classes
  /// are not.
  static bool renames_type(value const& config);

  [[nodiscard]] std::string const& class_name() const { return class_name_; }
  [[nodiscard]] typed_config const& config() const { return config_; }

  [[nodiscard]] live_place place_of(std::string const& stored) const;
  /// For a file that is not meant for this loader as it is: wrappers are taken off until the name is live.
  [[nodiscard]] live_place loose_place_of(std::string const& stored) const;
  /// Whether PEFT, which puts an adapter's keys through the renames, would turn this live module's into other names.
  [[nodiscard]] bool hides_from_peft(std::string const& module) const;
  /// Less the prefix that a task's class puts before the base model's names.
  [[nodiscard]] std::string base_name(std::string const& live) const;

  [[nodiscard]] bool loads(std::string const& stored) const { return is_live(place_of(stored).names[0]); }
  /// Whether the model has such a tensor, but the loader would not find it under this name.
  [[nodiscard]] bool misses(std::string const& stored) const;
  /// Whether the model has no such tensor, and old files are known to.
  [[nodiscard]] bool ignores(std::string const& stored) const;

  /// For each live name that is tied, the number of its group. Ties that are patterns are tried on `names`.
  [[nodiscard]] std::map<std::string, std::size_t> tied_groups(std::set<std::string> const& names) const;
  [[nodiscard]] bool has_ties_by_pattern() const;
  /// Then the names of the tensors that share its values are not known.
  [[nodiscard]] bool is_tied_by_pattern(std::string const& live) const;

  [[nodiscard]] model_promises promises() const;
  /// Whether it belongs to the base model, and not to a task's head.
  [[nodiscard]] bool is_of_base(std::string const& live) const { return live.starts_with(prefix_) || !has_head_; }

  [[nodiscard]] bool is_live(std::string const& name) const;
  [[nodiscard]] layer_kind kind_of(std::string const& live) const;
  /// The matrices of a module of the model's own, in the order that it declares them.
  [[nodiscard]] std::vector<std::string> parameters_of(std::string const& module) const;

 private:
  struct tie {
    std::string scope, target, source;

    [[nodiscard]] bool is_literal() const;
  };

  loader(std::string class_name, typed_config config);
  /// `claimed` are the lists of rules that a model around this one has brought.
  void add_model(std::string const& class_name, typed_config const& config, std::string const& scope,
                 std::set<std::string> claimed);
  void add_names(value const& entry, std::string const& scope);
  void drop_idle_shifts(std::span<std::string const> stored);
  [[nodiscard]] std::string renamed(std::string name, std::size_t rules) const;
  void add_rules(value const& rules, std::string const& scope);
  [[nodiscard]] std::string with_right_prefix(std::string const& name) const;

  std::string class_name_;
  typed_config config_;
  /// With its dot.
  std::string prefix_;
  bool has_head_ = false;
  std::unordered_set<std::string> live_, plain_live_;
  /// By module.
  std::map<std::string, layer_kind> kinds_;
  std::map<std::string, std::vector<std::string>> parameters_;
  std::vector<loading_rule> renames_, conversions_;
  std::vector<tie> ties_;
  std::vector<expression> ignored_;
  /// The modules that a task's class builds its base model without, such as a pooler.
  std::vector<std::string> left_out_;
};

}  // namespace gpudiff
