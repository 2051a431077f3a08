#include "formats/training_state.hpp"

#include <algorithm>
#include <initializer_list>

#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

using word_list = std::initializer_list<std::string_view>;

std::vector<std::string> words_of(std::string_view name) { return split(replace_all(lower_case(name), ".", "_"), '_'); }

bool has_word(std::string_view name, word_list wanted) {
  return std::ranges::any_of(words_of(name), [&](std::string const& word) { return contains(wanted, word); });
}

std::string_view first_key(std::string_view name) { return name.substr(0, name.find('.')); }

/// `optim`, `optimG` or `optimizers`, but not `optimized`.
bool is_word_for_optimizer(std::string const& word) {
  return word.starts_with("optimizer") || word.starts_with("optimiser") ||
         (word.starts_with("optim") && word.size() <= std::string_view{"optimG"}.size());
}

/// `state.3.step`, as torch's optimizers name their state under any key.
bool is_numbered_state(std::string_view name) {
  std::vector<std::string> const keys = split(name, '.');
  std::size_t const count = keys.size();
  return count >= 3 && keys[count - 3] == "state" && is_number(keys[count - 2]) &&
         !contains(word_list{"weight", "bias"}, keys.back());
}

/// A tensor, or a list of them, such as `loss` or `best_acc1`. `best_model.fc.weight` is none.
bool is_score(std::string_view name) {
  std::string_view const key = first_key(name);
  return (key == name || is_number(name.substr(key.size() + 1))) &&
         has_word(key, {"loss", "losses", "acc", "acc1", "acc5", "accuracy", "score", "fitness", "step", "steps",
                        "epoch", "iter", "iteration", "lr", "seed"});
}

}  // namespace

bool is_optimizer_state(std::string_view name) {
  if (contains(word_list{"opt", "opt_state", "opt_states", "opt_state_dict"}, first_key(name)))
    return contains(name, '.');
  if (name.ends_with("exp_avg") || name.ends_with("exp_avg_sq") || name.ends_with(".momentum_buffer")) return true;
  if (contains(name, "state.") && is_numbered_state(name)) return true;
  return contains(name, "ptim") && std::ranges::any_of(words_of(name), is_word_for_optimizer);
}

bool is_bookkeeping(std::string_view name) {
  return name.starts_with("rng") || name.starts_with("callbacks.") || contains(name, "rng_state");
}

bool is_training_state(std::string_view name) {
  std::string_view const key = first_key(name);
  // In ZeRO's stages 1 and 2 the frozen parameters are copies of the module's.
  return is_optimizer_state(name) || is_bookkeeping(name) || is_score(name) ||
         has_word(key, {"rng", "scheduler", "schedulers", "sched", "scaler", "amp", "dataloader", "sampler"}) ||
         contains(key, "random_state") || key.ends_with("Precision") || key.ends_with("PrecisionPlugin") ||
         contains(word_list{"loops", "args", "config", "cfg", "hparams", "hyper_parameters", "metrics", "history",
                            "random_ltd", "rerun_state_machine", "frozen_param_fragments"},
                  key);
}

bool is_training_state_file(std::string const& name) {
  return any_glob_matches({"optimizer*", "optim_*", "distrib_optim.pt", "scheduler*", "scaler.pt", "sampler*.bin",
                           "dl_state_dict*", "extra_state_*", "rng_state*", "random_states*", "training_args.bin"},
                          name);
}

}  // namespace gpudiff
