#include "audit/audit_job.hpp"

#include "audit/file_state.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"
#include "ops/framework/context.hpp"
#include "ops/framework/declarations.hpp"

namespace gpudiff {
namespace {

report run_audit(op_context& context) {
  job const& task = context.task();
  array settings;
  for (char const* option : {"include", "exclude", "root", "ignore", "align"}) settings.push_back(task.option(option));
  for (char const* option : {"spike_factor", "magnitude_factor", "zero_stretch"})
    settings.emplace_back(task.amount(option));
  report result = audit::audit_runs(
      {.inputs = task.inputs,
       .resolve = [&](std::string_view path) { return task.resolve(path); },
       .files = task.files,
       .runner = context.runner(),
       .root = task.option("root").text(),
       .follows_wrappers = task.option("align").text() == "auto",
       .limits = {task.amount("spike_factor"), task.amount("magnitude_factor"),
                  static_cast<std::uint64_t>(task.amount("zero_stretch"))},
       .ignored = task.option("ignore").texts(),
       .accepted = task.option("accept").texts(),
       .settle_seconds = task.amount("settle"),
       .max_age = task.option("max_age").text(),
       .history_folder =
           task.flag("resume") ? join_path(task.resolve(task.option("out").text()), ".gpudiff/audit") : "",
       .settings = std::move(settings),
       .select = [&](checkpoint const& index) { return context.select(index); },
       .refuse_as_output = [&](input_file const& file) { context.refuse_as_output(file); },
       .warn = [&](std::string message) { context.warn(std::move(message)); }});
  context.require_includes_matched();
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
  return {
      .name = "audit",
      .summary = "check a training run, and name its last good checkpoint",
      .inputs = {"PATH"},
      .takes_many = true,
      .options = {{.name = "resume", .help = "keep history in --out, and read only what is new"},
                  {"out", output_path, "DIR", "the folder for that history", "gpudiff-out"},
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
                  {"max_age", text, "TIME", "the newest checkpoint may be this old, such as 12h"},
                  {"settle", amount, "SECONDS", "an incomplete newest checkpoint is pending for this long", 600},
                  {"spike_factor", amount, "X", "a step this many times the expected one is a spike", 10},
                  {"magnitude_factor", amount, "X", "a value this many times the largest so far is an error", 10},
                  {"zero_stretch", positive_count, "BYTES", "this many new zero bytes in a row are an error", 16384}},
      .run = run_audit,
      .prepare = prepare_audit,
      .is_check = [](job const&) { return true; },
      .keeps_history = true};
}

}  // namespace gpudiff
