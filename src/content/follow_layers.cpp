#include "content/pair_by_content.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gpudiff::content {
namespace {

using name_cut = std::size_t (*)(std::string const&);

std::size_t end_of_module(std::string const& name) { return name.rfind('.') + 1; }

/// After the last number that is not in the name's own module or leaf. 0 outside the layers.
std::size_t end_of_layer(std::string const& name) {
  std::size_t end = 0;
  std::size_t place = 0;
  std::vector<std::string> const parts = split(name, '.');
  for (std::size_t i = 0; i + 2 < parts.size(); ++i) {
    place += parts[i].size() + 1;
    if (is_number(parts[i])) end = place;
  }
  return end;
}

class follower {
 public:
  follower(std::span<candidate> a, std::span<candidate> b, std::vector<match>& matches)
      : sides_{a, b}, matches_{matches} {}

  void follow(name_cut cut, bool is_module, std::span<tensor_pair const> by_name) {
    // Each start of a name, with those of its tensors' partners.
    std::array<std::map<std::string, std::set<std::string>>, 2> partners;
    auto const link = [&](std::string const& a, std::string const& b) {
      partners[0][a.substr(0, cut(a))].insert(b.substr(0, cut(b)));
      partners[1][b.substr(0, cut(b))].insert(a.substr(0, cut(a)));
    };
    for (tensor_pair const& pair : by_name) link(pair.a->name, pair.b->name);
    for (match const& one : matches_) link(one.a->stored->name, one.b->stored->name);
    std::map<std::pair<std::string, shape>, group> groups;
    for (std::size_t side = 0; side < 2; ++side) {
      for (candidate& one : sides_.at(side)) {
        std::string const start = one.stored->name.substr(0, cut(one.stored->name));
        std::set<std::string> const& others = partners.at(side)[start];
        if (one.is_paired || one.is_shared || others.size() != 1 || partners.at(1 - side)[*others.begin()].size() != 1)
          continue;
        groups[{side == 0 ? start : *others.begin(), squeezed(one.view.dims)}].at(side).push_back(&one);
      }
    }
    for (auto& [key, alike] : groups) {
      bool const is_named = !key.first.empty();
      if (is_named)
        pair_by(
            alike, [&](candidate const& one) { return one.stored->name.substr(cut(one.stored->name)); }, true);
      // Equal values in one layer pair in any order to the same effect.
      pair_by(
          alike, [](candidate const& one) { return one.found.digest ? to_hex(*one.found.digest) : one.stored->name; },
          !is_named);
      if (is_named && is_module)
        pair_by(
            alike, [](candidate const& one) { return is_fractional(one.view.type) ? "float" : "integer"; }, true);
    }
  }

 private:
  using group = std::array<std::vector<candidate*>, 2>;

  /// Pairs those with one key, in their order, if each side has as many.
  template <typename Key>
  void pair_by(group const& alike, Key const& key_of, bool must_be_alone) {
    std::map<std::string, group> by_key;
    for (std::size_t side = 0; side < 2; ++side) {
      for (candidate* const one : alike.at(side)) {
        if (!one->is_paired) by_key[key_of(*one)].at(side).push_back(one);
      }
    }
    for (auto const& [key, same] : by_key) {
      if (same[0].size() != same[1].size() || (must_be_alone && same[0].size() != 1)) continue;
      for (std::size_t i = 0; i < same[0].size(); ++i) {
        same[0][i]->is_paired = same[1][i]->is_paired = true;
        matches_.push_back({same[0][i], same[1][i], false, true});
      }
    }
  }

  std::array<std::span<candidate>, 2> sides_;
  std::vector<match>& matches_;
};

}  // namespace

void follow_layers(std::span<candidate> a, std::span<candidate> b, std::span<tensor_pair const> by_name,
                   std::vector<match>& matches) {
  follower walk{a, b, matches};
  walk.follow(end_of_module, true, by_name);
  walk.follow(end_of_layer, false, by_name);
}

}  // namespace gpudiff::content
