#include "audit/progress.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "audit/runs/series_name.hpp"
#include "core/error.hpp"
#include "formats/folders/settings.hpp"
#include "io/paths.hpp"
#include "weights/values.hpp"

namespace gpudiff::audit {
namespace {

using index_list = std::span<std::shared_ptr<checkpoint const> const>;

/// Safetensors metadata is all text, and so are NaN and the infinities everywhere.
std::optional<double> number_or_numeral(value const& found) {
  std::string const& text = found.text();
  if (text.empty()) return found.if_number();
  char* end = nullptr;
  double const parsed = std::strtod(text.c_str(), &end);
  return *end == '\0' ? std::optional{parsed} : std::nullopt;
}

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

/// The median of the last quarter of the losses logged after `since`: one batch is noisy, and the start is old news.
std::optional<double> logged_loss(array const& log, double since) {
  std::vector<double> losses;
  for (value const& line : log) {
    std::optional<double> const loss = number_or_numeral(line["loss"]);
    if (!loss || line["step"].if_number().value_or(0) <= since) continue;
    // Trainer's logging_nan_inf_filter logs a loss that is not finite as 0. A gradient norm alone may overflow in F16.
    bool const was_filtered = *loss == 0 && !std::isfinite(number_or_numeral(line["grad_norm"]).value_or(0));
    if (!std::isfinite(*loss) || was_filtered) return std::numeric_limits<double>::quiet_NaN();
    losses.push_back(*loss);
  }
  if (losses.empty()) return std::nullopt;
  std::span const latest = std::span{losses}.last(std::min(losses.size(), std::max<std::size_t>(3, losses.size() / 4)));
  std::ranges::sort(latest);
  return latest[(latest.size() - 1) / 2] / 2 + latest[latest.size() / 2] / 2;
}

progress of_trainer(store const& files, std::string const& path, std::optional<double> previous_step) {
  auto const file = with_context(path, [&] { return files.open(path); });
  value state;
  try {
    state = read_python_json(*file);
  } catch (error const& cause) {
    fail(cause.code() == errc::usage ? errc::corrupt_file : cause.code(), "{}", cause.what());
  }
  std::optional<double> const step = state["global_step"].if_number();
  if (!step) return {};
  double const since = previous_step && *previous_step < *step
                           ? *previous_step
                           : *step - state["save_steps"].if_number().value_or(*step);
  return {step, logged_loss(state["log_history"].items(), since)};
}

}  // namespace

progress read_progress(store const& files, std::string const& path, index_list indexes,
                       std::optional<double> previous_step) {
  std::string const state = join_path(path, "trainer_state.json");
  progress found = files.is_folder(path) && files.status(state) ? of_trainer(files, state, previous_step) : progress{};
  if (!found.step) {
    found.step = first_scalar(indexes, {"global_step", "global_steps", "iteration", "iter_num", "num_updates",
                                        "train_state.step", "step", "steps", "iter"});
    found.loss = first_scalar(indexes, {"train_loss", "training_loss", "loss", "avg_loss"});
  }
  if (!found.step || !std::isfinite(*found.step)) found.step = step_in_name(file_name_of(path));
  return found;
}

}  // namespace gpudiff::audit
