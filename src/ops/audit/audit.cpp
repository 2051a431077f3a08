#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "ops/audit/file_state.hpp"
#include "ops/audit/monitoring.hpp"
#include "ops/audit/runs.hpp"
#include "ops/audit/walk.hpp"
#include "ops/framework/declarations.hpp"

namespace gpudiff {
namespace {

/// Each input must have a recent save. A folder may also hold runs that ended long ago.
void check_age(op_context& context, audit::audit_plan const& plan, audit::outcome& found) {
  std::string const& limit = context.task().option("max_age").text();
  std::optional<double> const longest = audit::seconds_in(limit);
  if (!longest) return;
  std::map<std::size_t, std::pair<double, std::string>> newest;
  for (audit::planned_run const& run : plan.runs) {
    std::vector<save> candidates = run.extras;
    candidates.push_back(run.saves.back());
    for (save const& one : candidates) {
      std::pair const own{audit::state_of_files(context, one).age_seconds, one.path};
      auto& best = newest.try_emplace(run.input, own).first->second;
      best = std::min(best, own);
    }
  }
  for (auto const& [input, best] : newest) {
    if (best.first > *longest) found.add_stale(best.second, limit);
  }
}

/// Gives null for a checkpoint that is gone.
auto ages_in(op_context& context, audit::audit_plan const& plan) {
  std::map<std::string, save const*> saves;
  for (audit::planned_run const& run : plan.runs) {
    for (save const& one : run.saves) saves.emplace(one.path, &one);
  }
  return [&context, saves = std::move(saves)](std::string const& path) -> std::optional<double> {
    auto const found = saves.find(path);
    audit::file_state const state =
        found != saves.end() ? audit::state_of_files(context, *found->second) : audit::file_state{};
    return state.exists ? std::optional{state.age_seconds} : std::nullopt;
  };
}

report run_audit(op_context& context) {
  audit::audit_plan const plan = audit::plan_runs(context);
  audit::outcome found{context.task().option("accept").texts()};
  for (std::string const& path : plan.unread) found.add_unread(path);
  for (audit::planned_run const& run : plan.runs) {
    found.begin_run(run.path);
    audit::walk_run(context, run, found);
  }
  context.require_includes_matched();
  for (std::string const& pattern : found.unmatched_accepts())
    context.warn(formatted("--accept '{}' matches no checkpoint", pattern));
  auto const is_stale = [](std::string const& rule) { return canonical_key(rule) == "stale"; };
  if (std::ranges::none_of(context.task().option("ignore").texts(), is_stale)) check_age(context, plan, found);
  report result = found.to_report();
  audit::add_monitoring(result, ages_in(context, plan));
  return result;
}

void prepare_audit(job& task) {
  if (value const& age = task.option("max_age"); !age.is_null() && !audit::seconds_in(age.text()))
    fail(errc::usage, "--max-age '{}': give a time such as 90s, 30m, 12h or 2d", age.text());
  std::vector<std::string> const rules = enum_names<audit::rule>();
  for (std::string const& entry : task.option("ignore").texts()) {
    std::string const rule = canonical_key(entry.substr(0, entry.find(':')));
    if (!enum_named<audit::rule>(rule))
      fail(errc::usage, "--ignore '{}': unknown rule (the rules are {}){}", entry, join(rules, ", "),
           suggestion(rule, rules));
  }
}

}  // namespace

op_spec audit_op() {
  using enum option_kind;
  return {.name = "audit",
          .summary = "check a training run, and name its last good checkpoint",
          .inputs = {"PATH"},
          .takes_many = true,
          .options = {{.name = "resume", .help = "keep history in --out, and read only what is new"},
                      {.name = "out",
                       .kind = output_path,
                       .placeholder = "DIR",
                       .help = "the folder for that history",
                       .fallback = "gpudiff-out"},
                      align_option("follow names into and out of wrappers", "auto"),
                      {.name = "ignore",
                       .kind = text,
                       .placeholder = "RULE[:GLOB]",
                       .help = "silence a rule, for all tensors or some",
                       .repeatable = true},
                      {.name = "accept",
                       .kind = text,
                       .placeholder = "GLOB",
                       .help = "take these checkpoints as intended, and as the new baseline",
                       .repeatable = true},
                      {.name = "max_age",
                       .kind = text,
                       .placeholder = "TIME",
                       .help = "the newest checkpoint may be this old, such as 12h"},
                      {.name = "settle",
                       .kind = amount,
                       .placeholder = "SECONDS",
                       .help = "an incomplete newest checkpoint is pending for this long",
                       .fallback = 600},
                      {.name = "spike_factor",
                       .kind = amount,
                       .placeholder = "X",
                       .help = "a step this many times the expected one is a spike",
                       .fallback = 10},
                      {.name = "magnitude_factor",
                       .kind = amount,
                       .placeholder = "X",
                       .help = "a value this many times the largest so far is an error",
                       .fallback = 10},
                      {.name = "zero_stretch",
                       .kind = positive_count,
                       .placeholder = "BYTES",
                       .help = "this many new zero bytes in a row are an error",
                       .fallback = 16384}},
          .run = run_audit,
          .prepare = prepare_audit,
          .is_check = [](job const&) { return true; },
          .keeps_history = true};
}

}  // namespace gpudiff
