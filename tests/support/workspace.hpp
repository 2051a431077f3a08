#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/ranges.hpp"
#include "core/shape.hpp"
#include "core/value.hpp"
#include "formats/checkpoint.hpp"
#include "tests/support/reference.hpp"

namespace gpudiff {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

struct test_tensor {
  std::string name;
  dtype type;
  shape dims;
  std::string bytes;

  bool operator==(test_tensor const&) const = default;
  [[nodiscard]] std::vector<double> values() const { return reference::decode(type, bytes); }
};

test_tensor vector_of(std::string name, dtype type, std::vector<double> const& values);
test_tensor sample_tensor(std::string name, dtype type, shape const& dims, unsigned seed);

/// A header and data, framed as safetensors.
std::string framed(std::string const& header, std::string const& data = {});
/// In the order given and unpadded, so usually unaligned. `metadata` is JSON text.
std::string safetensors_bytes(std::vector<test_tensor> const& tensors, std::string const& metadata = {});

std::string read_file(std::string const& path);

/// The `name` of each item of a list.
std::vector<std::string> names_in(value const& list);
double number(value const& content);

inline std::vector<std::string> messages_of(checkpoint const& index) {
  return vector_from(index.notices, &notice::message);
}

/// The message of the `error` that `action` throws.
template <typename Action>
std::string error_of(Action const& action) {
  try {
    action();
  } catch (error const& cause) {
    return cause.what();
  }
  return "(nothing was thrown)";
}

struct command_result {
  int exit_status;
  std::string out;
  std::string err;
};

/// A test with a temporary folder. All paths are relative to it.
class workspace : public testing::Test {
 public:
  workspace();
  ~workspace() override;

  [[nodiscard]] std::string path(std::string const& name) const { return root_ + "/" + name; }
  [[nodiscard]] bool exists(std::string const& name) const;
  [[nodiscard]] std::string read(std::string const& name) const { return read_file(path(name)); }
  [[nodiscard]] value read_json(std::string const& name) const;
  /// Every file, hidden ones too.
  [[nodiscard]] std::vector<std::string> files() const;

  void write(std::string const& name, std::string const& bytes) const;
  void save(std::string const& name, std::vector<test_tensor> const& tensors, std::string const& metadata = {}) const;
  /// Parses a safetensors file without the product's reader, in the header's order.
  [[nodiscard]] std::vector<test_tensor> load(std::string const& name) const;
  [[nodiscard]] value metadata_of(std::string const& name) const;

  /// Runs a job that must end with `exit_status`, and returns its report.
  value run(std::string const& job, int exit_status = 0) const;  // NOLINT(modernize-use-nodiscard)
  /// Runs a job that must be refused, and returns the message.
  [[nodiscard]] std::string refusal(std::string const& job) const;

  /// Runs a shell command in the folder, with the built binaries on the PATH.
  command_result shell(std::string const& command) const;  // NOLINT(modernize-use-nodiscard)

 protected:
  std::string root_;
};

}  // namespace gpudiff
