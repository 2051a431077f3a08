#include "models/loaders/placed_tensors.hpp"

#include <algorithm>
#include "core/ranges.hpp"
#include "models/names.hpp"
#include "models/pairing_rules.hpp"

namespace gpudiff {
namespace {

class placed_pairing {
  using group = placed_tensors::group;

 public:
  explicit placed_pairing(pairing& result) : result_{result} {}

  void run(placed_tensors const& a, placed_tensors const& b) {
    for (auto const& [name, ours] : a.groups) {
      if (group const* const theirs = counterpart(a, name, b)) pair_alike(ours, *theirs);
    }
    pair_converted(a, b, /*ours_is_a=*/true);
    pair_converted(b, a, /*ours_is_a=*/false);
    for (bool const is_a : {true, false})
      std::erase_if(result_.only_in(is_a), [&](tensor const* entry) { return used_.contains({is_a, entry}); });
  }

 private:
  /// A base model has no prefix where a task's class has one.
  static group const* counterpart(placed_tensors const& own, std::string const& name, placed_tensors const& other) {
    auto found = other.groups.find(name);
    if (found == other.groups.end() && own.rules->class_name() != other.rules->class_name())
      found = other.groups.find(other.rules->loose_place_of(own.rules->base_name(name)).names[0]);
    return found != other.groups.end() ? &found->second : nullptr;
  }

  [[nodiscard]] bool is_free(group const& one, bool is_a) const {
    return std::ranges::none_of(one.inputs, [&](auto const& source) {
      return !source.empty() && used_.contains({is_a, source[0]});
    });
  }

  void use(group const& one, bool is_a) {
    for (std::vector<tensor const*> const& source : one.inputs) {
      for (tensor const* entry : source) used_.emplace(is_a, entry);
    }
  }

  /// Both are stored in one way, so they are compared as they are.
  void pair_alike(group const& a, group const& b) {
    auto const way = [](group const& one) {
      return std::pair{one.place.conversion != nullptr ? one.place.conversion->pattern() : "",
                       vector_from(one.inputs, [](auto const& source) { return source.size(); })};
    };
    bool const is_ambiguous = a.place.conversion == nullptr && a.inputs[0].size() != 1;
    if (way(a) != way(b) || is_ambiguous || !is_free(b, false)) return;
    for (std::size_t source = 0; source < a.inputs.size(); ++source) {
      for (std::size_t i = 0; i < a.inputs[source].size(); ++i) {
        tensor_pair const& pair = result_.pairs.emplace_back(tensor_pair{a.inputs[source][i], b.inputs[source][i]});
        if (plain_name(pair.a->name) == plain_name(pair.b->name)) {
          note_spellings(result_, pair);
        } else {
          result_.note("loader_rename", pair.a->name + " = " + pair.b->name);
        }
      }
    }
    use(a, true);
    use(b, false);
  }

  void pair_converted(placed_tensors const& ours, placed_tensors const& theirs, bool ours_is_a) {
    for (auto const& [first_name, stored] : ours.groups) {
      if (stored.place.conversion == nullptr || !is_free(stored, ours_is_a)) continue;
      std::vector<tensor const*> const live = vector_from(stored.place.names, [&](std::string const& name) {
        group const* const found = counterpart(ours, name, theirs);
        bool const fits = found != nullptr && found->place.conversion == nullptr && found->inputs[0].size() == 1;
        return fits && is_free(*found, !ours_is_a) ? found->inputs[0][0] : nullptr;
      });
      if (std::ranges::count(live, nullptr) == std::ssize(live)) continue;
      if (!pair_stack(stored, live[0], ours_is_a) && !pair_views(ours, stored, live, ours_is_a)) continue;
      use(stored, ours_is_a);
      for (tensor const* entry : live) used_.emplace(!ours_is_a, entry);
    }
  }

  /// Each expert stays a pair of its own where it can, and so may be packed.
  bool pair_stack(group const& stored, tensor const* stack, bool stored_is_a) {
    std::vector<tensor const*> const matrices = matrices_in_stack(stored.inputs, *stored.place.conversion);
    if (stack == nullptr || !pair_with_stack(result_, matrices, *stack, !stored_is_a)) return false;
    result_.note("fused_experts", stack->name + " = " + matrices[0]->name + ", ...");
    return true;
  }

  bool pair_views(placed_tensors const& ours, group const& stored, std::vector<tensor const*> const& live,
                  bool ours_is_a) {
    std::vector<tensor> views = convert_as_loader(stored.inputs, stored.place, ours.rules->config(), live);
    for (std::size_t i = 0; i < views.size(); ++i) {
      views[i].name.insert(0, ours.prefix);
      tensor const* const view = result_.keep(std::move(views[i]));
      if (live[i] == nullptr) {
        result_.only_in(ours_is_a).push_back(view);
        continue;
      }
      result_.add(view, live[i], ours_is_a);
      result_.note("loader_conversion", stored.inputs[0][0]->name + " = " + live[i]->name);
    }
    return !views.empty();
  }

  pairing& result_;
  /// With whether it is A's: both inputs may be one file.
  std::set<std::pair<bool, tensor const*>> used_;
};

}  // namespace

void placed_tensors::add(tensor const& entry, live_place const& place) {
  std::size_t const sources = place.conversion != nullptr ? place.conversion->sources() : 1;
  group& found = groups.try_emplace(place.names[0], group{place, conversion_inputs(sources)}).first->second;
  if (found.place.conversion == place.conversion) found.inputs[place.source].push_back(&entry);
}

void pair_placed(pairing& result, placed_tensors const& a, placed_tensors const& b) {
  placed_pairing{result}.run(a, b);
}

}  // namespace gpudiff
