#include "core/decode_text.hpp"
#include "core/json.hpp"
#include "gpudiff/gpudiff.hpp"
#include "jobs/make_job.hpp"
#include "jobs/runner.hpp"

namespace gpudiff {
namespace {

template <typename Run>
result without_exceptions(Run const& run) {
  try {
    activity watcher;
    run_environment environment{watcher};
    return run(environment);
  } catch (std::exception const& failure) {
    return {2, {}, describe_failure(failure)};
  }
}

}  // namespace

result run_job(std::string_view job_json, std::string const& folder) {
  return without_exceptions([&](run_environment& environment) -> result {
    value const fields = parse_relaxed_json(decode_text_file(job_json));
    report const found =
        execute_alone(make_job(fields.members(), {}, folder, job_origin::manifest, environment.files), environment)
            .result;
    return {found.check_failed ? 1 : 0, to_indented_json(found.data), {}};
  });
}

result run_manifest(std::string_view manifest_json, std::string const& folder, bool resume) {
  return without_exceptions([&](run_environment& environment) -> result {
    run_result const found =
        run_jobs(plan_run(parse_manifest(manifest_json, folder, environment.files)), {.resume = resume}, environment);
    return {found.exit_status, to_indented_json(found.summary.data), {}};
  });
}

}  // namespace gpudiff
