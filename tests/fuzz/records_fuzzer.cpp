#include <filesystem>
#include <fstream>

#include "core/json.hpp"
#include "io/folder_record.hpp"
#include "io/local_store.hpp"
#include "jobs/cluster/shards.hpp"
#include "jobs/make_job.hpp"
#include "jobs/resume.hpp"
#include "tests/fuzz/fuzzer.hpp"

// What gpudiff stored for a later run. Each input takes the place of a record, and is then put to its use.
namespace gpudiff::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr char const* released = "../compat/0.2.0/";

/// A copy of release 0.2.0's inputs.
class scratch_folder {
 public:
  scratch_folder() {
    if (::mkdtemp(root_.data()) == nullptr) throw std::runtime_error{"cannot create " + root_};
    fs::copy(fixture_paths(formatted("{}inputs", released)).at(0), root_, fs::copy_options::recursive);
  }
  scratch_folder(scratch_folder const&) = delete;
  scratch_folder& operator=(scratch_folder const&) = delete;
  ~scratch_folder() { fs::remove_all(root_); }

  [[nodiscard]] std::string path(std::string const& name) const { return join_path(root_, name); }

  void write(std::string const& name, std::string const& bytes) const {
    create_folders(parent_of(path(name)));
    std::ofstream{path(name), std::ios::binary} << bytes;
  }

  void run(char const* job_json) {
    execute_alone(make_job(parse_json(job_json).members(), {}, root_, job_origin::manifest, environment_.files),
                  environment_);
  }

  [[nodiscard]] manifest jobs() const {
    return parse_manifest(read_fixture(path("jobs.json")), root_, environment_.files);
  }

 private:
  std::string root_ = (fs::temp_directory_path() / "gpudiff-fuzz-XXXXXX").string();
  activity watcher_;
  /// Local files only: a record may name any address.
  run_environment environment_{.watcher = watcher_, .files = local_store()};
};

/// The records of that name which the releases stored.
std::vector<std::string> stored(std::string const& pattern) { return fixtures({("../compat/*/" + pattern).c_str()}); }

}  // namespace

/// The record is of a deleted checkpoint, so the audit has nothing else to judge the next one by.
target audit_record_target() {
  constexpr char const* audit = R"({"op": "audit", "inputs": ["trainer"], "resume": true, "device": "cpu"})";
  auto const folder = std::make_shared<scratch_folder>();
  for (int const step : {10, 20, 40, 60, 70}) fs::remove_all(folder->path(formatted("trainer/checkpoint-{}", step)));
  folder->run(audit);
  fs::remove_all(folder->path("trainer/checkpoint-30"));
  std::string const history =
      "gpudiff-out/.gpudiff/audit/" + list_folder(folder->path("gpudiff-out/.gpudiff/audit"))[0];
  return {[folder, history](std::string const& bytes) {
            fs::remove(folder->path(history + "/checkpoint-50.json"));
            folder->write(history + "/checkpoint-30.json", bytes);
            folder->run(audit);
          },
          stored("state/*/.gpudiff/audit/*/*[34]*.json")};
}

target folder_record_target() {
  auto const folder = std::make_shared<scratch_folder>();
  return {[folder](std::string const& bytes) {
            folder->write(join_path("release", folder_record_name), bytes);
            foreign_file_in(folder->path("release"));
          },
          stored(join_path("inputs/release", folder_record_name))};
}

target resume_state_target() {
  auto const folder = std::make_shared<scratch_folder>();
  run_plan const plan = plan_run(folder->jobs());
  planned_job const& delta = plan.jobs.at(2);
  std::string const state = formatted("out/.gpudiff/{}.json", delta.id);
  remember_result(
      plan, delta,
      {{job_status::ok}, "", {observe_again(delta.task.files, {question::content, folder->path("base")}, false)}},
      false);
  std::vector<std::string> seeds = stored("state/finished/.gpudiff/delta-*.json");
  seeds.push_back(read_fixture(folder->path(state)));
  return {[folder, plan, state](std::string const& bytes) {
            folder->write(state, bytes);
            recall_result(plan, plan.jobs[2], recall_purpose::reuse);
            wrote_its_output(plan, plan.jobs[2]);
          },
          seeds};
}

/// The checksum is made to fit, so that the input reaches the reader and the rules.
target sketches_target() {
  constexpr char const* lineage =
      R"({"op": "lineage", "inputs": ["chat", "code", "llama"], "resume": true, "device": "cpu"})";
  auto const folder = std::make_shared<scratch_folder>();
  folder->run(lineage);
  std::string const file =
      "gpudiff-out/.gpudiff/lineage/" + list_folder(folder->path("gpudiff-out/.gpudiff/lineage"))[0];
  std::string const sound = read_fixture(folder->path(file));
  return {[folder, file](std::string const& bytes) {
            hash128 const checksum = hash_bytes(bytes_in(bytes));
            folder->write(file, bytes + std::string{reinterpret_cast<char const*>(checksum.data()), checksum.size()});
            folder->run(lineage);
          },
          {sound.substr(0, sound.size() - sizeof(hash128))}};
}

target shard_plan_target() {
  auto const folder = std::make_shared<scratch_folder>();
  return {[folder, source = folder->jobs()](std::string const& bytes) {
            folder->write("out/.gpudiff/runs/night/plan.json", bytes);
            // What `collect` asks of each job. Running one could write anywhere.
            run_plan const plan = plan_to_collect(source, "night");
            for (std::size_t const i : plan.order) {
              signature_of(plan.jobs.at(i).task);
              static_cast<void>(plan.jobs.at(i).task.written_paths());
            }
          },
          stored("state/sharded/.gpudiff/runs/night/plan.json")};
}

/// The input is the recipe of a plain delta whose tensors are sound.
target delta_recipe_target() {
  auto const folder = std::make_shared<scratch_folder>();
  std::string const sound = read_fixture(folder->path("plain.safetensors"));
  std::uint64_t length = 0;
  std::memcpy(&length, sound.data(), sizeof length);
  value const header = parse_json(sound.substr(sizeof length, length));
  return {
      [folder, header, data = sound.substr(sizeof length + length)](std::string const& bytes) {
        object metadata = header["__metadata__"].members();
        metadata.set("gpudiff.recipe", bytes);
        object changed = header.members();
        changed.set("__metadata__", metadata);
        std::string const text = to_json(changed);
        std::uint64_t const size = text.size();
        folder->write("delta", std::string{reinterpret_cast<char const*>(&size), sizeof size} + text + data);
        folder->run(
            R"({"op": "apply", "inputs": ["base", "delta"], "output": "o.safetensors", "dry_run": true, "device": "cpu"})");
      },
      {header["__metadata__"]["gpudiff.recipe"].text()}};
}

}  // namespace gpudiff::fuzz
