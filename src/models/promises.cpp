#include "models/promises.hpp"

#include <algorithm>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/settings.hpp"
#include "models/loaders/loader.hpp"
#include "models/names.hpp"
#include "models/parts.hpp"

namespace gpudiff {
namespace {

using layer_numbers = std::set<std::uint64_t>;

std::string module_of(std::string const& name) { return name.substr(0, name.rfind('.')); }

/// The number that follows `start` in a name, and the rest from its dot.
std::optional<std::pair<std::uint64_t, std::string>> numbered_after(std::string const& name, std::size_t start) {
  constexpr std::size_t most_digits = 9;
  std::size_t const end = name.find('.', start);
  std::string const digits = name.substr(start, end - start);
  if (end == std::string::npos || !is_number(digits) || digits.size() > most_digits) return std::nullopt;
  return std::pair{std::stoull(digits), name.substr(end)};
}

/// "3, 5, 6 and 9 more", of the numbers below `count` that are not `present`. Empty if all are.
std::string absent_numbers(layer_numbers const& present, std::uint64_t count) {
  std::uint64_t const absent =
      count - static_cast<std::uint64_t>(std::distance(present.begin(), present.lower_bound(count)));
  std::vector<std::string> first;
  for (std::uint64_t i = 0; first.size() < std::min<std::uint64_t>(absent, 3); ++i) {
    if (!present.contains(i)) first.push_back(std::to_string(i));
  }
  return join(first, ", ") +
         (absent > first.size() ? formatted(" and {} more", with_commas(absent - first.size())) : "");
}

/// Calls `visit` for a config and each of its parts.
template <typename Visit>
void for_each_part(typed_config const& config, Visit const& visit, int depth = 3) {
  visit(config);
  for (auto const& [key, content] : config.stated.members()) {
    if (depth > 0 && key.ends_with("config") && content.if_object() != nullptr)
      for_each_part(config.part(key), visit, depth - 1);
  }
}

/// One config, and the tensors that it describes.
class promise_checker {
 public:
  promise_checker(value const& config, std::string prefix, std::vector<tensor const*> tensors, promise_check& result)
      : config_{config}, prefix_{std::move(prefix)}, tensors_{std::move(tensors)}, result_{result} {}

  void check(bool is_for_loader) {
    std::vector<std::string> const names =
        vector_from(tensors_, [&](tensor const* t) { return t->name.substr(prefix_.size()); });
    std::optional<loader> const rules = is_for_loader ? loader::of(config_.stated, names) : std::nullopt;
    for (std::size_t i = 0; i < names.size(); ++i) {
      live_place const place = rules ? rules->place_of(names[i]) : live_place{{names[i]}};
      for (std::string const& name : place.names)
        live_.emplace(name, place.conversion == nullptr ? tensors_[i] : nullptr);
    }
    for_each_part(config_, [&](typed_config const& part) {
      if (auto const size = part.stated["vocab_size"].if_count()) result_.vocabulary_sizes.push_back(*size);
    });
    if (!is_for_loader) return;
    check_experts();
    if (!rules) return check_unknown_class();
    result_.is_known = true;
    model_promises const promised = rules->promises();
    for (auto const& [stack, size] : promised.layers) {
      // Such a tie may make one layer of all.
      if (!rules->has_ties_by_pattern()) check_layers(stack, size);
    }
    for (auto const& [module, size] : promised.rows) check_rows(module + ".weight", size, true);
    check_names(*rules, promised);
  }

  void check_layers(std::string const& stack, model_promises::size const& size) {
    layer_numbers present;
    for (auto at = live_.lower_bound(stack + "."); at != live_.end() && at->first.starts_with(stack + "."); ++at) {
      if (auto const found = numbered_after(at->first, stack.size() + 1)) present.insert(found->first);
    }
    if (std::string const absent = absent_numbers(present, size.count); !present.empty() && !absent.empty())
      add(stack,
          formatted("{} promises {}, and it lacks layer {}", size.setting, counted(size.count, "layer"), absent));
  }

  void take_stored_names() {
    for (tensor const* entry : tensors_) live_.emplace(entry->name, entry);
  }

 private:
  void add(std::string const& name, std::string message) {
    result_.broken.push_back({prefix_ + name, std::move(message)});
  }

  void check_rows(std::string const& name, model_promises::size const& size, bool is_exact) {
    auto const found = live_.find(name);
    tensor const* const entry = found != live_.end() ? found->second : nullptr;
    if (entry == nullptr || entry->dims.size() != 2 || !entry->is_understood() || entry->count() == 0) return;
    if (entry->dims[0] == size.count || (!is_exact && entry->dims[0] > size.count)) return;
    result_.broken.push_back({entry->name, formatted("it has {}, and {} promises {}", counted(entry->dims[0], "row"),
                                                     size.setting, with_commas(size.count))});
  }

  /// Code that is not in the table is held only to what every decoder of the usual names means by its settings.
  void check_unknown_class() {
    if (std::uint64_t const layers = count_in(config_, "layer_counts"))
      check_layers("model.layers", {"its config", layers});
    if (auto const size = config_.stated["vocab_size"].if_count())
      check_rows("model.embed_tokens.weight", {"vocab_size", *size}, false);
    if (config_.stated[tie_key].is_true() && live_.contains("lm_head.weight") &&
        live_.contains("model.embed_tokens.weight"))
      result_.ties.emplace_back(live_["lm_head.weight"], live_["model.embed_tokens.weight"]);
  }

  /// A model of several mixtures has at least as many experts in each as the smallest has.
  void check_experts() {
    std::uint64_t fewest = 0;
    for_each_part(config_, [&](typed_config const& part) {
      if (std::uint64_t const count = count_in(part, "expert_counts"))
        fewest = fewest == 0 ? count : std::min(fewest, count);
    });
    constexpr std::string_view word = ".experts.";
    std::map<std::pair<std::string, std::string>, layer_numbers> separate;
    for (tensor const* entry : tensors_) {
      std::size_t const at = entry->name.find(word);
      if (at == std::string::npos || fewest == 0) continue;
      if (auto const found = numbered_after(entry->name, at + word.size())) {
        separate[{entry->name.substr(0, at + word.size()), module_of(found->second)}].insert(found->first);
      } else if (entry->dims.size() == 3 && entry->dims[0] < fewest) {
        result_.broken.push_back({entry->name, formatted("it holds {}, and its config promises {}",
                                                         counted(entry->dims[0], "expert"), fewest)});
      }
    }
    for (auto const& [place, present] : separate) {
      if (std::string const absent = absent_numbers(present, fewest); !absent.empty())
        result_.broken.push_back(
            {formatted("{}*{}", place.first, place.second),
             formatted("its config promises {}, and it lacks expert {}", counted(fewest, "expert"), absent)});
    }
  }

  /// A quantized layer may keep its weight under other names.
  [[nodiscard]] bool holds(std::string const& module) const {
    for (auto at = live_.lower_bound(module + "."); at != live_.end() && at->first.starts_with(module + "."); ++at) {
      if (at->first != module + ".bias") return true;
    }
    return live_.contains(module);
  }

  /// The names that a pattern stands for in the layers that are there.
  void expand(std::string const& pattern, std::vector<std::string>& names) const {
    std::size_t const mark = pattern.find('#');
    if (mark == std::string::npos) return names.push_back(pattern);
    std::string const stack = pattern.substr(0, mark);
    layer_numbers present;
    for (auto at = live_.lower_bound(stack); at != live_.end() && at->first.starts_with(stack); ++at) {
      if (auto const found = numbered_after(at->first, mark)) present.insert(found->first);
    }
    for (std::uint64_t const number : present)
      expand(formatted("{}{}{}", stack, number, pattern.substr(mark + 1)), names);
  }

  void check_names(loader const& rules, model_promises const& promised) {
    std::set<std::string> all;
    for (auto const& [name, entry] : live_) all.insert(name);
    std::map<std::string, std::size_t> groups = rules.tied_groups(all);
    // T5's class ties whatever its file says, but keeps a head that is stored.
    if (bool const* const ties = config_.stated[tie_key].if_flag();
        ties != nullptr && !*ties && config_.stated["text_config"].is_null())
      std::erase_if(groups, [](auto const& entry) { return is_head(entry.first); });
    std::map<std::size_t, tensor const*> first_stored;
    for (auto const& [name, group] : groups) {
      if (!holds(module_of(name))) continue;
      tensor const* const own = live_.contains(name) ? live_.at(name) : nullptr;
      tensor const* const first = first_stored.try_emplace(group, own).first->second;
      if (first != own && first != nullptr && own != nullptr) result_.ties.emplace_back(first, own);
    }
    // Without `architectures` the class is a guess, and only what its layers share is sure.
    bool const is_named = contains(config_.stated["architectures"].texts(), rules.class_name());
    for (std::string const& pattern : promised.names) {
      bool const is_expected = rules.is_of_base(pattern) || is_head(pattern + ".weight");
      std::vector<std::string> names;
      expand(pattern, names);
      std::size_t const lacking = names.size() - static_cast<std::size_t>(std::ranges::count_if(
                                                     names, [&](std::string const& name) { return holds(name); }));
      if (lacking == 0 || (lacking == names.size() && !(is_named && is_expected))) continue;
      for (std::string const& name : names) {
        auto const is_made_up_for = [&](std::string const& full) {
          return (groups.contains(full) && first_stored.contains(groups.at(full))) || rules.is_tied_by_pattern(full) ||
                 std::ranges::any_of(promised.may_lack, [&](expression const& one) { return one.occurs_in(full); });
        };
        if (!holds(name) && !is_made_up_for(name) && !is_made_up_for(name + ".weight"))
          add(name, formatted("it is missing, so {} would make it up", rules.class_name()));
      }
    }
  }

  typed_config config_;
  std::string prefix_;
  std::vector<tensor const*> tensors_;
  promise_check& result_;
  /// Null for one that is converted.
  std::map<std::string, tensor const*> live_;
};

}  // namespace

promise_check check_promises(model const& subject) {
  checkpoint const& index = *subject.index;
  promise_check result;
  result.broken = parts_that_layers_lack(*subject.stored);
  if (index.format == file_format::gguf) {
    std::string const key = index.metadata["general.architecture"].text() + ".block_count";
    promise_checker checker{{}, "", subject.tensors, result};
    checker.take_stored_names();
    if (auto const count = index.metadata[key].if_count()) checker.check_layers("blk", {key, *count});
  }
  for (settings_file const& file : index.settings) {
    if (file.name != "config.json" || file.content.is_null() || is_saved_by_peft(index)) continue;
    std::vector<tensor const*> own = subject.tensors;
    std::erase_if(own, [&](tensor const* entry) { return !entry->name.starts_with(file.prefix); });
    if (!own.empty())
      promise_checker{file.content, file.prefix, std::move(own), result}.check(is_saved_for_loader(index));
  }
  return result;
}

}  // namespace gpudiff
