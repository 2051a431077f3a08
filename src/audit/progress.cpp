#include "audit/progress.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "audit/runs/series_name.hpp"
#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/folders/settings.hpp"
#include "io/paths.hpp"
#include "weights/values.hpp"

namespace gpudiff::audit {
namespace {

using index_list = std::span<std::shared_ptr<checkpoint const> const>;

std::optional<double> first_scalar(index_list indexes, std::initializer_list<char const*> keys) {
  for (char const* key : keys) {
    for (auto const& index : indexes) {
      if (auto const found = number_or_numeral(index->metadata[key])) return found;
      tensor const* const entry = index->find(key);
      if (entry != nullptr && entry->count() == 1 && is_real(entry->type)) return read_values<double>(*entry)[0];
    }
  }
  return std::nullopt;
}

value read_trainer_state(store const& files, std::string const& path) {
  auto const file = with_context(path, [&] { return files.open(path); });
  try {
    return read_python_json(*file);
  } catch (error const& cause) {
    fail(cause.code() == errc::usage ? errc::corrupt_file : cause.code(), "{}", cause.what());
  }
}

/// Lightning keeps what a checkpoint callback monitors, and may write it into the name.
std::optional<double> monitored_loss(index_list indexes, std::string const& name) {
  for (auto const& index : indexes) {
    for (tensor const& entry : index->tensors) {
      if (entry.name.starts_with("callbacks.") && glob_matches("*'monitor': 'val*loss*.current_score", entry.name) &&
          entry.count() == 1 && is_real(entry.type))
        return read_values<double>(entry)[0];
    }
  }
  constexpr std::string_view key = "val_loss=";
  std::size_t const at = name.find(key);
  return at != std::string::npos ? std::optional{std::strtod(&name[at + key.size()], nullptr)} : std::nullopt;
}

bool learns_by_play(index_list indexes) {
  return std::ranges::any_of(indexes, [](auto const& index) {
    return std::ranges::any_of(index->tensors, [](tensor const& entry) {
      return entry.dims.size() == 2 &&
             is_listed_as("learns_by_play", entry.name.substr(0, entry.name.find('.', entry.name.find('.') + 1))) &&
             !contains(entry.name, "target_emb");
    });
  });
}

}  // namespace

std::optional<double> number_or_numeral(value const& found) {
  std::string const& text = found.text();
  if (text.empty()) return found.if_number();
  char* end = nullptr;
  double const parsed = std::strtod(text.c_str(), &end);
  return *end == '\0' ? std::optional{parsed} : std::nullopt;
}

void note_number(std::string const& name, double number, trainer_record& trainer) {
  if (!std::isfinite(number)) return;
  std::string_view const leaf = std::string_view{name}.substr(name.find_last_of("./") + 1);
  auto const count = [&](std::string const& counter) {
    double& highest = trainer.counters.try_emplace(counter, number).first->second;
    highest = std::max(highest, number);
  };
  if (leaf == "step") {
    // An optimizer counts for each parameter or group, and is as far as the furthest.
    std::size_t const end = std::min(name.rfind("state."), name.rfind("param_groups."));
    if (end != std::string::npos && name != "train_state.step")
      count(formatted("{}'s step", end == 0 ? "the optimizer" : name.substr(0, end - 1)));
  } else if (leaf == "num_batches_tracked") {
    count("the batch norms' num_batches_tracked");
  } else if (name == "global_step" ||
             (leaf == "last_epoch" && !contains(name, "._schedulers.") && !contains(name, "/_schedulers."))) {
    count(name);
  } else if (leaf == "cur_scale" || leaf == "loss_scale" ||
             (leaf == "scale" && any_glob_matches({"*scaler*", "*Precision*", "amp.*"}, name))) {
    if (number > 0) trainer.loss_scale = std::min(trainer.loss_scale.value_or(number), number);
  } else if (name.ends_with(".betas.1") || (leaf == "alpha" && contains(name, "param_groups"))) {
    trainer.second_moment_decay = std::min(trainer.second_moment_decay.value_or(number), number);
  }
}

progress recorded_progress(store const& files, std::string const& path, index_list indexes,
                           std::optional<double> previous_step) {
  std::string const state = join_path(path, "trainer_state.json");
  progress found = files.is_folder(path) && files.status(state)
                       ? progress_of_trainer(read_trainer_state(files, state), previous_step)
                       : progress{};
  if (found.step) {
    note_number("global_step", *found.step, found.trainer);
  } else {
    found.step = first_scalar(indexes, {"global_step", "global_steps", "iteration", "iter_num", "num_updates",
                                        "train_state.step", "step", "steps", "iter"});
    found.loss = first_scalar(indexes, {"train_loss", "training_loss", "loss", "avg_loss"});
    found.trainer.evaluation_loss =
        first_scalar(indexes, {"val_loss", "valid_loss", "validation_loss", "eval_loss", "test_loss"});
    if (!found.trainer.evaluation_loss) found.trainer.evaluation_loss = monitored_loss(indexes, file_name_of(path));
    found.trainer.score = first_scalar(indexes, {"val_acc", "val_accuracy", "test_acc", "acc", "accuracy", "acc1"});
    found.trainer.is_loss_a_quality = !found.loss || !learns_by_play(indexes);
  }
  return found;
}

progress read_progress(store const& files, std::string const& path, index_list indexes,
                       std::optional<double> previous_step) {
  progress found = recorded_progress(files, path, indexes, previous_step);
  if (!found.step || !std::isfinite(*found.step)) found.step = step_in_name(file_name_of(path));
  return found;
}

}  // namespace gpudiff::audit
