#pragma once

#include <stdexcept>
#include <string>

// Apart from error.hpp, because nvcc cannot compile fmt 9 as C++20.
namespace gpudiff {

enum class errc {
  usage,         ///< the command line or manifest is wrong
  corrupt_file,  ///< an input contradicts its format
  unsupported,   ///< an input is valid, but beyond a limit or a feature
  io,            ///< the operating system refused a read or write
  refused,       ///< a guard against losing data
  device,        ///< the GPU or its driver failed; the CPU may still do the job
  interrupted,   ///< the run was asked to stop
};

class error : public std::runtime_error {
 public:
  error(errc code, std::string const& message) : std::runtime_error{message}, code_{code} {}
  [[nodiscard]] errc code() const noexcept { return code_; }

 private:
  errc code_;
};

/// A server or the network failed. That says nothing of a checkpoint, so it is no `error`: the readers that pass over a
/// damaged file, or record it as such, do not catch it. It ends the job, and its message names the address.
class remote_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gpudiff
