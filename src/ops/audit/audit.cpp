#include <algorithm>

#include "core/text.hpp"
#include "formats/run_folder.hpp"
#include "io/paths.hpp"
#include "ops/audit/walk.hpp"
#include "ops/framework/declarations.hpp"

namespace gpudiff {
namespace {

std::vector<std::string> checkpoints_of(op_context& context) {
  job const& task = context.task();
  std::vector<std::string> given = task.inputs;
  // A shell sorts step-1000 before step-900.
  if (std::is_sorted(given.begin(), given.end())) sort_naturally(given);
  std::vector<std::string> checkpoints;
  for (std::string const& input : given) {
    std::string const path = task.resolve(input);
    if (!context.inputs().status(path)) fail(errc::io, "{}: there is no such file or folder", path);
    run_listing const listing = context.inputs().is_folder(path) ? list_run(context.inputs(), path) : run_listing{};
    for (std::string const& name : listing.checkpoints) checkpoints.push_back(join_path(input, name));
    if (!listing.left_out.empty())
      context.warn(
          formatted("{}: left out, as no part of the numbered series: {}", input, join_some(listing.left_out)));
    if (!listing.checkpoints.empty()) continue;
    if (given.size() == 1 && files_under(context.inputs(), path).empty())
      fail(errc::usage, "{}: there are no checkpoints in this folder", path);
    checkpoints.push_back(input);
  }
  return checkpoints;
}

report run_audit(op_context& context) {
  audit::outcome const found = audit::walk_run(context, checkpoints_of(context));
  context.require_includes_matched();
  return found.to_report();
}

void prepare_audit(job& task) {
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
          .keeps_history = true};
}

}  // namespace gpudiff
