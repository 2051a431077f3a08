#include "ops/merge/recipe.hpp"

#include <cmath>

#include "engine/measures/surveys.hpp"

namespace gpudiff {
namespace {

/// Nearly parallel tensors stay on the straight line between them, as do those with no direction.
void follow_arc(kernels::survey_partial const& found, double t, combination& combined) {
  auto const length = [](double square) { return square > 1e-16 ? std::sqrt(square) : 1; };
  double const cosine = found.sums[2] / length(found.sums[0]) / length(found.sums[1]);
  if (!(std::abs(cosine) <= 0.9995)) return;
  double const angle = std::acos(cosine);
  combined.inputs[0].weight = std::sin(angle - t * angle) / std::sin(angle);
  combined.inputs[1].weight = std::sin(t * angle) / std::sin(angle);
}

/// What gives the differences that are kept the L1 norm of all.
double factor_for_dropped(kernels::survey_partial const& found) {
  constexpr double least = 1e-7;
  double const factor = found.sums[0] / found.sums[1];
  return found.sums[0] >= least && found.sums[1] >= least && std::isfinite(factor) ? factor : 1;
}

}  // namespace

merge_method method_of(job const& task) {
  return enum_named<merge_method>(task.option("method").text()).value_or(merge_method::linear);
}

bool method_takes(merge_method method, std::string_view option) {
  if (option == "t") return method == merge_method::slerp;
  if (option == "weights") return method != merge_method::slerp;
  if (option == "base" || option == "scale") return method >= merge_method::task_arithmetic;
  if (option == "density") return method >= merge_method::ties;
  return option != "seed" || method >= merge_method::dare_linear;
}

merge_recipe::merge_recipe(job const& task, std::size_t inputs)
    : task_{task},
      method_{method_of(task)},
      density_{task.amount("density")},
      common_{{.has_base = method_takes(method_, "base"),
               .elects_sign = method_ == merge_method::ties || method_ == merge_method::dare_ties,
               .divides_by_elected = method_ == merge_method::ties,
               .scale = task.amount("scale")},
              std::vector<weighted_input>(inputs)} {
  std::size_t const first = common_.rule.has_base ? 1 : 0;
  if (inputs < 2 || (method_ == merge_method::slerp && inputs != 2)) {
    fail(errc::usage, "{} takes {}two models, but has {}", name_of(method_),
         method_ == merge_method::slerp ? "" : "at least ", inputs);
  }
  array const& weights = task.option("weights").items();
  if (!weights.empty() && weights.size() != inputs - first) {
    fail(errc::usage, "--weights has {} for {}{}", counted(weights.size(), "number"), counted(inputs - first, "model"),
         first != 0 ? "; the base has none" : "");
  }
  for (std::size_t i = 0; i < weights.size(); ++i)
    common_.inputs[first + i].weight = weights[i].if_number().value_or(1);
  if (method_ == merge_method::slerp) common_.inputs = {{1 - task.amount("t")}, {task.amount("t")}};
  if (method_ != merge_method::linear) return;
  double sum = 0;
  double size = 0;
  for (weighted_input const& input : common_.inputs) {
    sum += input.weight;
    size += std::abs(input.weight);
  }
  if (!(std::abs(sum) > 1e-12 * size))
    fail(errc::usage, "--weights add up to zero, and linear divides by their sum; `gpudiff delta` gives a difference");
  common_.rule.divisor = sum;
}

object merge_recipe::described() const {
  object settings{{"method", name_of(method_)}};
  array weights;
  for (std::size_t i = common_.rule.has_base ? 1 : 0; i < common_.inputs.size(); ++i)
    weights.emplace_back(common_.inputs[i].weight);
  if (method_takes(method_, "weights")) settings.add("weights", std::move(weights));
  for (char const* name : {"t", "scale", "density"}) {
    if (method_takes(method_, name)) settings.add(name, task_.amount(name));
  }
  if (method_takes(method_, "seed")) settings.add("seed", task_.option("seed"));
  for (char const* name : {"dtype", "include", "exclude", "root"}) {
    if (!task_.option(name).is_null()) settings.add(name, task_.option(name));
  }
  return settings;
}

std::uint64_t merge_recipe::passes() const { return !looks_first() ? 1 : method_ == merge_method::ties ? 4 : 2; }

tensor_filter merge_recipe::random_filter(std::string const& name, std::size_t input) const {
  hash128 const hash =
      hash_bytes(bytes_in(formatted("{} {} {}", task_.option("seed").if_count().value_or(0), input, name)));
  tensor_filter filter{kernels::thinning::at_random, static_cast<std::uint32_t>(std::ldexp(density_, 31))};
  for (std::size_t i = 0; i < sizeof filter.key; ++i)
    filter.key = filter.key << 8 | std::to_integer<std::uint64_t>(hash.at(i));
  return filter;
}

void merge_recipe::fit(engine& runner, std::span<output_tensor const* const> tensors,
                       std::span<combination> combinations) const {
  std::size_t const others = common_.inputs.size() - 1;
  std::vector<surveyed_pair> pairs;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    for (std::size_t input = 1; input <= others; ++input) {
      pairs.push_back({tensors[i]->inputs[0], tensors[i]->inputs[input], &combinations[i].inputs[input].filter});
      if (method_takes(method_, "seed")) *pairs.back().filter = random_filter(tensors[i]->header.name, input);
    }
  }
  if (method_ == merge_method::ties) return keep_largest(runner, pairs, density_);
  std::vector<kernels::survey_partial> const found = survey_pairs(runner, pairs);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (method_ == merge_method::slerp) {
      follow_arc(found[i], task_.amount("t"), combinations[i]);
    } else {
      combinations[i / others].inputs[i % others + 1].weight *= factor_for_dropped(found[i]);
    }
  }
}

}  // namespace gpudiff
