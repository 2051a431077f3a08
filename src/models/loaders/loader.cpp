#include "models/loaders/loader.hpp"

#include <algorithm>
#include "core/disjoint_sets.hpp"
#include "core/format.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "models/loaders/table.hpp"
#include "models/names.hpp"
#include "models/roles.hpp"

namespace gpudiff {
namespace {

/// A module's name stands for its weight and its bias.
bool is_among(std::unordered_set<std::string> const& patterns, std::string const& name) {
  std::string const pattern = table_spelling(name);
  bool const is_of_module = pattern.ends_with(".weight") || pattern.ends_with(".bias");
  return patterns.contains(pattern) || (is_of_module && patterns.contains(pattern.substr(0, pattern.rfind('.'))));
}

bool is_literal_tie(std::string const& name) {
  return name.find_first_of("\\^$*+?([|") == std::string::npos && (name.ends_with("weight") || name.ends_with("bias"));
}

std::vector<std::string> names_matching(std::string const& scope, std::string const& pattern,
                                        std::set<std::string> const& names) {
  expression const wanted{"^" + pattern};
  std::vector<std::string> found;
  for (std::string const& name : names) {
    if (name.starts_with(scope) && wanted.occurs_in(std::string_view{name}.substr(scope.size()))) found.push_back(name);
  }
  return found;
}

bool has_rules(value const& config) { return !loaders_entry("rules " + config["model_type"].text()).is_null(); }

std::vector<std::string> candidate_classes(typed_config const& config) {
  if (config.type.starts_with("diffusers.")) return {config.type};
  value const classes = loaders_entry("classes " + config.type);
  std::vector<std::string> const all = classes["all"].texts();
  for (std::string const& name : config.stated["architectures"].texts()) {
    if (contains(all, name)) return {name};
  }
  if (!config.stated["auto_map"].is_null()) return {};
  std::vector<std::string> likeliest_first;
  for (char const* role : {"causal", "seq2seq", "base"}) {
    if (!classes[role].is_null()) likeliest_first.push_back(classes[role].text());
  }
  append(likeliest_first, all);
  return likeliest_first;
}

/// The class of an inner model, which its part of the config may choose.
std::string class_of_inner(value const& inner, typed_config const& part) {
  std::string const chosen = loaders_entry("classes " + part.type)[inner["role"].text()].text();
  return chosen.empty() ? inner["class"].text() : chosen;
}

/// A config may nest a model in one of its own kind.
bool is_too_deep(std::string const& scope) { return std::ranges::count(scope, '.') > 16; }

void add_sizes(value const& keys, typed_config const& config, std::string const& scope,
               std::map<std::string, model_promises::size>& sizes) {
  for (auto const& [module, dotted] : keys.members()) {
    std::size_t const dot = dotted.text().rfind('.');
    typed_config const part = config.part(dot == std::string::npos ? "" : dotted.text().substr(0, dot));
    if (auto const count = part.sure_count(dotted.text().substr(dot + 1)))
      sizes[scope + module] = {dotted.text(), *count};
  }
}

void add_promises(std::string const& class_name, typed_config const& config, std::string const& scope, bool has_sizes,
                  model_promises& found) {
  value const entry = loaders_entry("class " + class_name);
  std::vector<std::string> const optional = split(entry["optional"].text(), ' ');
  for (std::string const& name : split(entry["names"].text(), ' ')) {
    if (!name.empty() && !contains(optional, name)) found.names.insert(table_spelling(scope) + name);
  }
  for (value const& pattern : entry["may_lack"].items()) found.may_lack.emplace_back(pattern.text());
  if (has_sizes) {
    add_sizes(entry["counts"], config, scope, found.layers);
    add_sizes(entry["rows"], config, scope, found.rows);
  }
  for (auto const& [path, inner] : entry["inner"].members()) {
    if (inner["optional"].is_true() || is_too_deep(scope)) continue;
    typed_config const part = config.part(inner["config"].text());
    add_promises(class_of_inner(inner, part), part, scope + path + ".", has_sizes && !inner["resized"].is_true(),
                 found);
  }
}

}  // namespace

std::string table_spelling(std::string const& name) {
  std::vector<std::string> parts = split(name, '.');
  std::ranges::replace_if(parts, is_number, "#");
  return join(parts, ".");
}

model_promises loader::promises() const {
  model_promises found;
  if (!class_name_.starts_with("diffusers.")) add_promises(class_name_, config_, "", true, found);
  return found;
}

std::optional<loader> loader::of(value const& config, std::span<std::string const> stored) {
  typed_config const typed{config};
  std::vector<std::string> const candidates = candidate_classes(typed);
  std::map<std::string, std::string> one_of_each_kind;
  for (std::string const& name : candidates.size() > 1 ? stored : stored.first(0))
    one_of_each_kind.try_emplace(table_spelling(name), name);
  std::optional<loader> best;
  std::size_t best_score = 0;
  for (std::string const& name : candidates) {
    loader candidate{name, typed};
    candidate.drop_idle_shifts(stored);
    std::size_t score = candidate.live_.empty() ? 0 : 1;
    for (auto const& [pattern, example] : one_of_each_kind)
      score += (candidate.is_live(candidate.place_of(example).names[0]) ? 2 : 0) + (candidate.is_live(example) ? 1 : 0);
    if (score <= best_score) continue;
    best_score = score;
    best = std::move(candidate);
  }
  return best;
}

loader::loader(std::string class_name, typed_config config)
    : class_name_{std::move(class_name)}, config_{std::move(config)} {
  prefix_ = loaders_entry("class " + class_name_)["prefix"].text();
  if (!prefix_.empty()) prefix_ += '.';
  add_model(class_name_, config_, "", {});
  if (!class_name_.starts_with("diffusers.")) add_rules(loaders_entry("rules legacy"), "");
}

void loader::add_model(std::string const& class_name, typed_config const& config, std::string const& scope,
                       std::set<std::string> claimed) {
  value const entry = loaders_entry("class " + class_name);
  if (!claimed.contains(class_name)) {
    std::string const list = loaders_entry("rules " + class_name).is_null() ? entry["model_type"].text() : class_name;
    if (value const rules = loaders_entry("rules " + list); !rules.is_null() && claimed.insert(list).second) {
      add_rules(rules, scope);
      claimed.insert(class_name);
    }
  }
  add_names(entry, table_spelling(scope));
  // From the start of a part: GPT-2's `attn.bias` is not its `c_attn.bias`, whichever layers a config adds.
  for (value const& pattern : entry["ignored"].items())
    ignored_.emplace_back(R"((?:^|(?<=\.)|(?=\.))(?:)" + pattern.text() + ")");
  for (auto const& [target, source] : entry["ties"].members()) {
    if (config.ties_embeddings()) ties_.push_back({scope, target, source.text()});
  }
  if (is_too_deep(scope)) return;
  for (auto const& [path, inner] : entry["inner"].members()) {
    if (!inner["without"].is_null()) left_out_.push_back(formatted("{}{}.{}.", scope, path, inner["without"].text()));
    typed_config const part = config.part(inner["config"].text());
    has_head_ = has_head_ || formatted("{}{}.", scope, path) == prefix_;
    add_model(class_of_inner(inner, part), part, scope + path + ".", claimed);
  }
}

void loader::add_names(value const& entry, std::string const& scope) {
  for (std::string const& name : split(entry["names"].text(), ' ')) {
    if (name.empty()) continue;
    live_.insert(scope + name);
    plain_live_.insert(plain_name(scope + name));
  }
  for (value const& module : entry["embeddings"].items()) kinds_[scope + module.text()] = layer_kind::embedding;
  for (value const& module : entry["transposed"].items()) kinds_[scope + module.text()] = layer_kind::transposed;
  for (auto const& [module, names] : entry["parameters"].members()) {
    std::string const path = module.empty() ? scope.substr(0, scope.size() - 1) : scope + module;
    parameters_[path] = names.texts();
    kinds_[path] =
        contains(entry["transposed"].texts(), module) ? layer_kind::transposed_parameter : layer_kind::parameter;
  }
}

void loader::add_rules(value const& rules, std::string const& scope) {
  std::string const within_base = scope.starts_with(prefix_) ? scope.substr(prefix_.size()) : scope;
  std::vector<std::string> const scopes =
      scope.empty() ? std::vector<std::string>{""} : std::vector{prefix_ + within_base, within_base};
  for (value const& rule : rules.items())
    (rule["steps"].is_null() ? renames_ : conversions_).emplace_back(rule, scopes);
}

bool loader::is_live(std::string const& name) const { return is_among(live_, name); }

std::string loader::base_name(std::string const& live) const {
  return live.starts_with(prefix_) ? live.substr(prefix_.size()) : live;
}

std::string loader::with_right_prefix(std::string const& name) const {
  if (name.starts_with(prefix_) && is_live(base_name(name))) return base_name(name);
  return is_live(prefix_ + name) ? prefix_ + name : name;
}

std::string loader::renamed(std::string name, std::size_t rules) const {
  for (loading_rule const& rule : std::span{renames_}.first(rules)) {
    if (auto found = rule.apply(name)) name = std::move(found->names[0]);
  }
  return name;
}

void loader::drop_idle_shifts(std::span<std::string const> stored) {
  for (std::size_t i = renames_.size(); i-- > 0;) {
    auto const starts_it = [&](std::string const& name) {
      auto const found = renames_[i].apply(renamed(name, i));
      return found && found->source == 0;
    };
    if (renames_[i].shifts_names() && std::ranges::none_of(stored, starts_it))
      renames_.erase(renames_.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

bool loader::renames_type(value const& config) {
  if (config["model_type"].is_null() || !config["auto_map"].is_null()) return false;
  return has_rules(config) || std::ranges::any_of(config.members(), renames_type, &member::content);
}

bool loader::hides_from_peft(std::string const& module) const {
  std::string const key = module + ".lora_A.weight";
  return has_rules(config_.stated) && !key.ends_with(renamed(key, renames_.size()));
}

live_place loader::place_of(std::string const& stored) const {
  live_place place{{renamed(stored, renames_.size())}};
  for (loading_rule const& rule : conversions_) {
    auto const found = rule.apply(place.names[0]);
    if (!found) continue;
    place = {found->names, &rule, found->source};
    break;
  }
  for (std::string& name : place.names) name = with_right_prefix(name);
  return !is_live(place.names[0]) && is_live(stored) ? live_place{{with_right_prefix(stored)}} : place;
}

live_place loader::loose_place_of(std::string const& stored) const {
  for (std::string name = without_wrappers(stored);; name.erase(0, name.find('.') + 1)) {
    if (is_live(name)) return {{name}};
    if (live_place place = place_of(name); is_live(place.names[0])) return place;
    if (!starts_with_prefix(name)) return place_of(stored);
  }
}

bool loader::misses(std::string const& stored) const {
  std::string const name = place_of(stored).names[0];
  return !is_live(name) && (is_among(plain_live_, plain_name(name)) || is_live(loose_place_of(stored).names[0]));
}

bool loader::ignores(std::string const& stored) const {
  std::string const name = place_of(stored).names[0];
  if (std::ranges::any_of(left_out_, [&](std::string const& start) { return name.starts_with(start); })) return true;
  if (is_live(name)) return false;
  return is_computed_buffer(name) ||
         std::ranges::any_of(ignored_, [&](expression const& pattern) { return pattern.occurs_in(name); });
}

layer_kind loader::kind_of(std::string const& live) const {
  auto const found = kinds_.find(table_spelling(live.substr(0, live.rfind('.'))));
  return found != kinds_.end() ? found->second : layer_kind::plain;
}

std::vector<std::string> loader::parameters_of(std::string const& module) const {
  auto const found = parameters_.find(table_spelling(module));
  return found != parameters_.end() ? found->second : std::vector<std::string>{};
}

bool loader::has_ties_by_pattern() const { return !std::ranges::all_of(ties_, &tie::is_literal); }

bool loader::is_tied_by_pattern(std::string const& live) const {
  return std::ranges::any_of(ties_, [&](tie const& one) {
    return !one.is_literal() &&
           !names_matching(one.scope, formatted("(?:{}|{})", one.target, one.source), {live}).empty();
  });
}

bool loader::tie::is_literal() const { return is_literal_tie(target) && is_literal_tie(source); }

std::map<std::string, std::size_t> loader::tied_groups(std::set<std::string> const& names) const {
  // Within one model, a later tie of a target takes the place of an earlier one.
  std::map<std::pair<std::string, std::string>, std::string> links;
  for (auto const& [scope, target, source] : ties_) {
    if (is_literal_tie(target) && is_literal_tie(source)) {
      links[{scope, scope + target}] = scope + source;
      continue;
    }
    std::vector<std::string> const targets = names_matching(scope, target, names);
    std::vector<std::string> const sources = names_matching(scope, source, names);
    if (sources.empty() || targets.size() % sources.size() != 0) continue;
    for (std::size_t i = 0; i < targets.size(); ++i) links[{scope, targets[i]}] = sources[i % sources.size()];
  }
  std::map<std::string, std::size_t> numbers;
  auto const number_of = [&](std::string const& name) {
    return numbers.try_emplace(name, numbers.size()).first->second;
  };
  disjoint_sets groups{2 * links.size()};
  for (auto const& [target, source] : links) groups.join(number_of(target.second), number_of(source));
  for (auto& [name, number] : numbers) number = groups.find(number);
  return numbers;
}

}  // namespace gpudiff
