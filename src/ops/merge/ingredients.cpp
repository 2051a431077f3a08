#include "ops/merge/ingredients.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "audit/runs/run_folder.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "formats/containers.hpp"
#include "formats/folders/folder.hpp"
#include "formats/folders/pipeline.hpp"
#include "io/folder_record.hpp"
#include "io/paths.hpp"
#include "models/names.hpp"
#include "models/pair_models.hpp"
#include "ops/merge/mismatches.hpp"
#include "ops/merge/recipe.hpp"
#include "weights/scales.hpp"

namespace gpudiff {
namespace {

bool is_own_merge(job const& task, save const& one) {
  std::string const path = task.resolve(one.path);
  bool const may_be = task.files->is_folder(path) ? task.files->status(join_path(path, folder_record_name)).has_value()
                                                  : format_named(path) == file_format::safetensors;
  try {
    return may_be && open_model(path, {.files = task.files}).index->metadata.find(merge_key) != nullptr;
  } catch (error const&) {
    return false;  // It fails the merge if it is among those chosen.
  }
}

/// Earlier merges that were written among the saves are none of them, unless there is nothing else.
void drop_own_merges(job const& task, std::vector<training_run>& runs) {
  std::vector<training_run> trained = runs;
  for (training_run& run : trained) std::erase_if(run.saves, [&](save const& one) { return is_own_merge(task, one); });
  std::erase_if(trained, [](training_run const& run) { return run.saves.empty(); });
  if (!trained.empty()) runs = std::move(trained);
}

/// None if it is no run. A lone save beside a series is no second run.
std::vector<save> saves_of_run(job const& task, std::string const& shown) {
  std::vector<training_run> runs = list_runs(*task.files, task.resolve(shown), shown).runs;
  drop_own_merges(task, runs);
  if (std::ranges::any_of(runs, [](training_run const& run) { return run.saves.size() > 1; }))
    std::erase_if(runs, [](training_run const& run) { return run.saves.size() == 1; });
  std::vector<std::string> const starts = vector_from(runs, [&](training_run const& run) { return run.saves[0].path; });
  if (runs.size() > 1)
    fail(errc::usage, "{}: it holds several runs, which start at {}; name the checkpoints to merge", shown,
         join_some(starts));
  return runs.empty() ? std::vector<save>{} : std::move(runs[0].saves);
}

/// Whether two tensors are stored alike, byte for byte.
bool is_copy(tensor const& a, tensor const& b) {
  return a.type == b.type && a.dims == b.dims &&
         (identity_of(a) == identity_of(b) || hash_of(a.where, a.bytes()) == hash_of(b.where, b.bytes()));
}

void refuse_unmatched(op_context& context, std::string const& place, std::vector<std::string> const& problems) {
  if (problems.empty()) return;
  std::string const more =
      problems.size() > 1 ? formatted(", and {} more cannot be merged either", with_commas(problems.size() - 1)) : "";
  context.refuse(guard::unmatched, formatted("{}: {}{}", place, problems[0], more),
                 "leave such tensors out with --exclude, or give {} to keep the first input's");
}

/// Matches the tensors of one further input.
class matcher {
 public:
  matcher(op_context& context, model const& first, model const& other, ingredients& found)
      : context_{context}, first_{first}, other_{other}, found_{found} {}

  void run() {
    auto const unfiltered = [](model const& input) {
      return model{.index = input.index, .tensors = all_tensors(*input.index)};
    };
    pairing aligned = pair_models(unfiltered(first_), unfiltered(other_),
                                  {.depth = pairing_depth::values, .a_keeps_its_order = true});
    for (notice const& found : aligned.notices) context_.warn(other_.path + ": " + found.text);
    for (tensor_pair const& pair : aligned.pairs) note(pair);
    absent_ = {aligned.only_in_a.begin(), aligned.only_in_a.end()};
    std::unordered_set<tensor const*> const selected{first_.tensors.begin(), first_.tensors.end()};
    for (std::vector<tensor const*>& matches : found_.tensors) {
      if (selected.contains(matches[0]) && !is_activation_scale(matches[0]->name)) add_match(matches);
    }
    std::unordered_set<tensor const*> const wanted{other_.tensors.begin(), other_.tensors.end()};
    for (tensor const* lone : aligned.only_in_b) {
      if (wanted.contains(lone)) skip(lone->name, formatted("is not in {}", first_.path));
    }
    found_.views.push_back(std::move(aligned.views));
    refuse_unmatched(context_, other_.path, problems_);
  }

 private:
  void note(tensor_pair const& pair) {
    tensor const* const own = first_.index->find(pair.a->name);
    if (own == pair.a) partners_.emplace(own, pair.b);
    if (own != nullptr || !is_head(pair.a->name) || !contains(other_.tensors, other_.index->find(pair.b->name))) return;
    auto const is_its_embedding = [&](tensor const& entry) {
      return entry.name != pair.b->name && is_copy(entry, *pair.b);
    };
    if (std::ranges::none_of(other_.index->tensors, is_its_embedding))
      skip(pair.b->name, formatted("would be left out, since {} uses its embedding as its head", first_.path));
  }

  void add_match(std::vector<tensor const*>& matches) {
    tensor const& own = *matches[0];
    auto const partner = partners_.find(&own);
    if (partner == partners_.end()) {
      return skip(own.name, absent_.contains(&own)
                                ? formatted("of {} is missing", first_.path)
                                : formatted("of {} has no counterpart in the same layout", first_.path));
    }
    tensor const& match = *partner->second;
    if (match.dims != own.dims)
      return skip(own.name,
                  formatted("has the shape {}, but {} in {}", to_json(match.dims), to_json(own.dims), first_.path));
    if (!own.is_understood() || !match.is_understood())
      return skip(own.name, formatted("is quantized in {} in a way that cannot be decoded",
                                      (own.is_understood() ? other_ : first_).path));
    if (!is_fractional(own.type)) return;
    if (!is_fractional(match.type))
      return skip(own.name, formatted("is {}, but {} in {}", match.type_name(), own.type_name(), first_.path));
    matches.push_back(&match);
  }

  void skip(std::string const& name, std::string const& problem) {
    found_.skipped.insert(name);
    problems_.push_back(formatted("tensor '{}' {}", name, problem));
  }

  op_context& context_;
  model const& first_;
  model const& other_;
  ingredients& found_;
  std::unordered_map<tensor const*, tensor const*> partners_;
  std::unordered_set<tensor const*> absent_;
  std::vector<std::string> problems_;
};

}  // namespace

std::vector<std::string> checkpoints_to_merge(job const& task, store const& files) {
  std::optional<std::uint64_t> const last = task.option("last").if_count();
  std::size_t const bases = method_takes(method_of(task), "base") ? 1 : 0;
  std::vector<std::string> paths;
  bool has_run = false;
  for (std::string const& input : task.inputs) {
    std::string const folder = task.resolve(input);
    bool may_be_run = paths.size() >= bases && files.is_folder(folder);
    // A Trainer leaves its final model above its checkpoints. Among other models, that one is meant.
    if (may_be_run && !last && task.inputs.size() > 1) {
      std::vector<std::string> const names = files.list(folder);
      may_be_run = !has_conventional_weights(names) && pipeline_index_in(names).empty();
    }
    std::vector<save> const saves = may_be_run ? saves_of_run(task, input) : std::vector<save>{};
    if (saves.empty()) {
      paths.push_back(input);
      continue;
    }
    has_run = true;
    if (last > saves.size())
      fail(errc::usage, "{}: --last is {}, but the run has {}", input, last.value_or(0),
           counted(saves.size(), "checkpoint"));
    for (save const& one : std::span{saves}.last(last.value_or(saves.size()))) paths.push_back(one.path);
  }
  if (last && !has_run) fail(errc::usage, "--last takes the newest checkpoints of a run folder, and no input is one");
  return paths;
}

ingredients match_tensors(op_context& context, std::vector<model> const& inputs) {
  ingredients found;
  for (tensor const& entry : inputs[0].index->tensors) found.tensors.push_back({&entry});
  for (model const& other : std::span{inputs}.subspan(1)) matcher{context, inputs[0], other, found}.run();
  std::vector<std::string> problems;
  for (auto const& [entry, conflict] : find_row_conflicts(context, inputs)) {
    if (found.skipped.insert(entry->name).second)
      problems.push_back(formatted("tensor '{}' {}", entry->name, conflict));
  }
  refuse_unmatched(context, inputs[0].path, problems);
  return found;
}

}  // namespace gpudiff
