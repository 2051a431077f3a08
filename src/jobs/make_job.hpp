#pragma once

#include <string>

#include "ops/framework/op.hpp"

namespace gpudiff {

/// Errors name an option as its origin spells it. A shell has expanded `~` and `${VAR}`; in a manifest, `make_job`
/// does.
enum class job_origin { command_line, manifest };

void require_input_count(job const& task);

/// Checks `op`, `inputs` and options given as data. Each of `defaults` applies if the op has that option.
job make_job(object const& fields, object const& defaults, std::string const& folder, job_origin origin,
             std::shared_ptr<store const> files);

/// Throws for a default that no op has, or that is valid for none.
void check_defaults(object const& defaults);

/// Throws for an address, and returns any other path.
std::string local_output(std::string path);

/// Throws for an output or report of no known format, or for one path that is named twice.
void check_written_paths(job const& task);

}  // namespace gpudiff
