#pragma once

#include "cli/commands.hpp"

namespace gpudiff {

command run_manifest_command();
command collect_command();
command submit_command();

}  // namespace gpudiff
