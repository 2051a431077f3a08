#include "tests/support/workspace.hpp"

#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/json.hpp"
#include "gpudiff/gpudiff.hpp"

namespace gpudiff {
namespace {

namespace fs = std::filesystem;

std::pair<value, std::string> split_safetensors(std::string const& bytes) {
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  return {parse_json(bytes.substr(8, length)), bytes.substr(8 + length)};
}

}  // namespace

test_tensor vector_of(std::string name, dtype type, std::vector<double> const& values) {
  return {std::move(name), type, {values.size()}, reference::encode(type, values)};
}

test_tensor sample_tensor(std::string name, dtype type, shape const& dims, unsigned seed) {
  return {std::move(name), type, dims, reference::sample(type, element_count(dims), seed)};
}

std::string framed(std::string const& header, std::string const& data) {
  return reference::raw_bytes<std::uint64_t>({header.size()}) + header + data;
}

std::string safetensors_bytes(std::vector<test_tensor> const& tensors, std::string const& metadata) {
  std::string header = metadata.empty() ? "" : ",\"__metadata__\":" + metadata;
  std::string data;
  for (test_tensor const& entry : tensors) {
    header += formatted(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", to_json(entry.name),
                        name_of(entry.type), shape_text(entry.dims), data.size(), data.size() + entry.bytes.size());
    data += entry.bytes;
  }
  return framed("{" + header.substr(header.empty() ? 0 : 1) + "}", data);
}

std::string read_file(std::string const& path) {
  std::ifstream const file{path, std::ios::binary};
  EXPECT_TRUE(file.is_open()) << path;
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

std::vector<std::string> names_in(value const& list) {
  std::vector<std::string> names;
  for (value const& item : list.items()) names.push_back(item["name"].text());
  return names;
}

double number(value const& content) { return content.if_number().value_or(reference::nan); }

workspace::workspace() : root_{(fs::temp_directory_path() / "gpudiff-test-XXXXXX").string()} {
  if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error{"cannot create " + root_};
}

workspace::~workspace() { fs::remove_all(root_); }

bool workspace::exists(std::string const& name) const { return fs::exists(path(name)); }
value workspace::read_json(std::string const& name) const { return parse_json(read(name)); }

std::vector<std::string> workspace::files() const {
  std::vector<std::string> names;
  for (fs::directory_entry const& entry : fs::recursive_directory_iterator{root_}) {
    if (!entry.is_directory()) names.push_back(entry.path().lexically_relative(root_).string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void workspace::write(std::string const& name, std::string const& bytes) const {
  fs::create_directories(fs::path{path(name)}.parent_path());
  std::ofstream{path(name), std::ios::binary} << bytes;
}

void workspace::save(std::string const& name, std::vector<test_tensor> const& tensors,
                     std::string const& metadata) const {
  write(name, safetensors_bytes(tensors, metadata));
}

std::vector<test_tensor> workspace::load(std::string const& name) const {
  auto const [header, data] = split_safetensors(read(name));
  std::vector<test_tensor> tensors;
  for (auto const& [key, entry] : header.members()) {
    if (key == "__metadata__") continue;
    shape dims;
    for (value const& size : entry["shape"].items()) dims.push_back(size.if_count().value());
    std::uint64_t const begin = entry["data_offsets"].items()[0].if_count().value();
    std::uint64_t const end = entry["data_offsets"].items()[1].if_count().value();
    tensors.push_back({key, dtype_named(entry["dtype"].text()).value(), dims, data.substr(begin, end - begin)});
  }
  return tensors;
}

value workspace::metadata_of(std::string const& name) const {
  return split_safetensors(read(name)).first["__metadata__"];
}

value workspace::run(std::string const& job, int exit_status) const {
  result const outcome = run_job(job, root_);
  EXPECT_EQ(outcome.exit_status, exit_status) << job << "\n" << outcome.error;
  return outcome.report.empty() ? value{} : parse_json(outcome.report);
}

std::string workspace::refusal(std::string const& job) const {
  result const outcome = run_job(job, root_);
  EXPECT_EQ(outcome.exit_status, 2) << job;
  return outcome.error;
}

command_result workspace::shell(std::string const& command) const {
  // A sanitizer's report goes to a file, since a command may hide both its exit status and its messages.
  std::string const streams = root_ + ".streams";
  fs::create_directory(streams);
  std::string const line = formatted(
      "cd '{0}' && PATH='{1}':$PATH && log=log_path={2}/sanitizer && "
      "export ASAN_OPTIONS=$log UBSAN_OPTIONS=$log TSAN_OPTIONS=$log && ({3}\n) >'{2}/out' 2>'{2}/err'",
      root_, GPUDIFF_BINARY_DIR, streams, command);
  int const status = std::system(line.c_str());  // NOLINT(cert-env33-c): the shell is what is being imitated.
  command_result outcome{WEXITSTATUS(status), read_file(streams + "/out"), read_file(streams + "/err")};
  for (fs::directory_entry const& entry : fs::directory_iterator{streams}) {
    if (entry.path().stem() == "sanitizer") ADD_FAILURE() << command << "\n" << read_file(entry.path());
  }
  fs::remove_all(streams);
  return outcome;
}

}  // namespace gpudiff
