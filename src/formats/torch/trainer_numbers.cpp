#include "formats/torch/trainer_numbers.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "formats/torch/flatten.hpp"
#include "formats/torch/rebuild.hpp"
#include "formats/training_state.hpp"

namespace gpudiff::torch {
namespace {

class number_walk {
 public:
  number_walk(pickle::heap const& objects, checkpoint& index) : objects_{objects}, index_{index} {}

  void visit(std::string const& name, pickle::item found, int depth) {
    // A state has an entry for each parameter, and the first few stand for the rest.
    constexpr std::size_t most_entries = 48;
    constexpr std::size_t most_items = 8;
    if (auto const number = scalar_value(objects_, found).if_number())
      index_.trainer_numbers.emplace_back(name, *number);
    if (depth == 0 || !found.is_container() || is_tensor(objects_, found) || visits_left_ == 0) return;
    --visits_left_;
    std::span<pickle::item const> const items = objects_.sequence(found);
    for (std::size_t i = 0; i < std::min(items.size(), most_items); ++i)
      visit(formatted("{}.{}", name, i), items[i], depth - 1);
    // DeepSpeed pickles its loss scaler as an object.
    std::span<pickle::item const> pairs =
        objects_.pairs(objects_.pairs(found).empty() ? objects_.state_of(found) : found);
    for (pairs = pairs.first(std::min(pairs.size(), 2 * most_entries)); !pairs.empty(); pairs = pairs.subspan(2)) {
      std::string const key = pairs[0].type == pickle::kind::integer
                                  ? std::to_string(pairs[0].bits)
                                  : std::string{objects_.text(pairs[0]).substr(0, 200)};
      if (key != "params") visit(formatted("{}.{}", name, key), pairs[1], depth - 1);
    }
  }

 private:
  pickle::heap const& objects_;
  checkpoint& index_;
  /// Containers may refer to each other.
  std::size_t visits_left_ = 1000;
};

}  // namespace

void note_trainer_numbers(pickle::heap const& objects, pickle::item root, checkpoint& index) {
  constexpr int deepest = 6;
  number_walk walk{objects, index};
  // Megatron ignores its number of groups unless it is told to use it.
  pickle::item const arguments = objects.get(root, "args");
  bool const has_groups = objects.attribute(arguments, "group_query_attention").bits != 0;
  walk.visit("args.query_groups", objects.attribute(arguments, has_groups ? "num_query_groups" : "num_attention_heads"),
             0);
  for (std::span<pickle::item const> pairs = objects.pairs(root); !pairs.empty(); pairs = pairs.subspan(2)) {
    if (is_tensor(objects, pairs[1])) continue;
    std::string const key{objects.text(pairs[0]).substr(0, 200)};
    bool const is_setting = contains(std::array{"args", "config", "cfg", "hparams", "hyper_parameters", "loops"}, key);
    bool const is_state = key == "state" || key == "param_groups" ||
                          (is_training_state(key + ".") && !is_bookkeeping(key) && !is_setting);
    walk.visit(key, pairs[1], is_state ? deepest : 0);
  }
}

}  // namespace gpudiff::torch
