#include "jobs/summary.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/format.hpp"
#include "core/text.hpp"
#include "core/version.hpp"
#include "io/paths.hpp"
#include "report/save.hpp"
#include "report/sheet.hpp"

namespace gpudiff {
namespace {

int exit_status_of(job_status status) {
  if (status == job_status::ok || status == job_status::planned) return 0;
  return status == job_status::failed ? 1 : 2;
}

object describe(planned_job const& planned, job_record const& record) {
  object described{{"id", planned.id},
                   {"op", planned.task.op->name},
                   {"status", name_of(record.status)},
                   {"error", exit_status_of(record.status) == 2 ? value{record.message} : value{}},
                   {"report", record.has_report() ? value{planned.id + ".json"} : value{}},
                   {"reused", record.reused},
                   {"seconds", record.seconds},
                   {"bytes_read", record.bytes_read},
                   {"inputs", planned.task.inputs}};
  if (planned.task.op->writes) described.add("output", planned.task.output());
  if (record.has_report()) described.add("verdict", record.message);
  return described;
}

/// The GPUs that were used, else "cpu".
std::string devices_of(std::vector<job_record> const& records) {
  std::set<std::string> gpus;
  for (job_record const& record : records) {
    if (!record.device.empty() && record.device != "cpu") gpus.insert(record.device);
  }
  return gpus.empty() ? "cpu" : join({gpus.begin(), gpus.end()}, ",");
}

std::string tally(std::vector<job_record> const& records) {
  std::map<job_status, std::size_t> counts;
  for (job_record const& record : records) ++counts[record.status];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (auto const& [status, count] : counts) parts.push_back(formatted("{} {}", with_commas(count), name_of(status)));
  auto const reused = std::ranges::count_if(records, [](job_record const& record) { return record.reused; });
  return counted(records.size(), "job") + (parts.empty() ? "" : ": ") + join(parts, ", ") +
         (reused != 0 ? formatted(" ({} reused)", reused) : "");
}

/// The job's page if it has one, else its JSON, relative to the output folder.
std::string best_report(run_plan const& plan, planned_job const& planned) {
  for (std::string const& path : planned.task.option("report").texts()) {
    if (kind_of_report(path) == report_kind::page) return relative_path(planned.task.resolve(path), plan.out);
  }
  return planned.id + ".json";
}

std::vector<test_case> cases_of_jobs(array const& jobs) {
  std::vector<test_case> cases;
  for (value const& entry : jobs) {
    job_status const status = enum_named<job_status>(entry["status"].text()).value_or(job_status::error);
    using outcome = test_case::outcome;
    outcome const ending = status == job_status::ok        ? outcome::passed
                           : status == job_status::failed  ? outcome::failed
                           : status == job_status::skipped ? outcome::skipped
                                                           : outcome::error;
    cases.push_back({entry["op"].text(),
                     entry["id"].text(),
                     ending,
                     {entry[entry["error"].is_null() ? "verdict" : "error"].text()}});
  }
  return cases;
}

std::vector<gauge> gauges_of_jobs(std::string const& out, array const& jobs) {
  std::vector<gauge> gauges;
  for (value const& entry : jobs) {
    job_status const status = enum_named<job_status>(entry["status"].text()).value_or(job_status::error);
    gauges.push_back({"gpudiff_job_exit_status",
                      "0 if the job is done, 1 if its check failed, 2 if it could not be done.",
                      {{"out", out}, {"id", entry["id"]}, {"op", entry["op"]}},
                      static_cast<double>(exit_status_of(status))});
  }
  return gauges;
}

/// Trouble first.
table jobs_table(run_plan const& plan, std::vector<job_record> const& records) {
  std::vector<array> rows;
  for (int const exit_status : {2, 1, 0}) {
    for (std::size_t i = 0; i < records.size(); ++i) {
      if (exit_status_of(records[i].status) != exit_status) continue;
      rows.push_back({plan.jobs[i].id, name_of(records[i].status), records[i].message,
                      records[i].has_report() ? value{best_report(plan, plan.jobs[i])} : value{}});
    }
  }
  table jobs = table_of_rows("Jobs", {{"id"}, {"status"}, {"result"}, {"report", cell_style::link}}, std::move(rows));
  jobs.brief_rows = 50;
  return jobs;
}

}  // namespace

run_result summarise(run_plan const& plan, std::vector<job_record> const& records, double seconds) {
  run_result result;
  array jobs;
  std::uint64_t bytes_read = 0;
  for (std::size_t i = 0; i < records.size(); ++i) {
    jobs.emplace_back(describe(plan.jobs[i], records[i]));
    bytes_read += records[i].bytes_read;
    result.exit_status = std::max(result.exit_status, exit_status_of(records[i].status));
  }
  report& summary = result.summary;
  summary.data = {{"schema", 1},
                  {"version", version()},
                  {"device", devices_of(records)},
                  {"seconds", seconds},
                  {"bytes_read", bytes_read}};
  summary.sheet = [jobs] {
    return sheet_of_records({"id", "op", "status", "verdict", "error", "reused", "seconds", "bytes_read"}, {{jobs}});
  };
  summary.cases = [jobs] { return cases_of_jobs(jobs); };
  summary.gauges = [jobs, out = plan.out] { return gauges_of_jobs(out, jobs); };
  summary.data.add("jobs", std::move(jobs));
  summary.verdict = tally(records);
  summary.mood = result.exit_status == 0 ? tone::good : tone::bad;
  summary.notes.push_back(formatted("Read {} in {:.2f} s on {}. The reports are listed in {}", human_bytes(bytes_read),
                                    seconds, devices_of(records), join_path(plan.out, "index.html")));
  summary.tables.push_back(jobs_table(plan, records));
  return result;
}

}  // namespace gpudiff
