#include "ops/framework/guards.hpp"

#include "core/error.hpp"
#include "core/ranges.hpp"

namespace gpudiff {

std::string guard_overrides::pass(guard met, std::string const& problem, remedy_pattern remedy) {
  if (contains(task_.option("override").texts(), name_of(met))) return problem;
  if (task_.flag("force") && !forced_) forced_ = met;
  if (forced_ == met) return problem;
  std::string const option = forced_ ? formatted("--override {} (--force passes one guard, and has passed {})",
                                                 name_of(met), name_of(*forced_))
                                     : formatted("--override {} or --force", name_of(met));
  if (task_.flag("dry_run")) return formatted("{}; a real run would be refused without {}", problem, option);
  fail(errc::refused, "{}; {}", problem, formatted(remedy, option));
}

}  // namespace gpudiff
