#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/file_format.hpp"
#include "core/shape.hpp"
#include "core/value.hpp"
#include "formats/source.hpp"

namespace gpudiff {

struct tensor_header {
  std::string name;
  dtype type = dtype::f32;
  shape dims;

  [[nodiscard]] std::uint64_t count() const { return element_count(dims); }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_of(type, count()); }
};

struct tensor : tensor_header {
  location where;
};

/// A ZIP record, with the CRC-32 that its file gives for it.
struct checksummed_bytes {
  std::string name;
  location where;
  std::uint64_t bytes;
  std::uint32_t crc;
};

/// A validated index of tensors. It holds no tensor data.
struct checkpoint {
  file_format format = file_format::safetensors;
  std::vector<tensor> tensors;  ///< in natural name order
  object metadata;
  std::vector<std::string> foreign_globals;
  std::vector<std::string> warnings;
  /// Those of the warnings that mean damage, not oddity.
  std::vector<std::string> inconsistencies;
  /// Filled only on request.
  std::vector<checksummed_bytes> checksums;
  /// There are tensors outside the root that was read.
  bool has_other_parts = false;
  /// Every file that it was read from, indexes included.
  std::vector<std::shared_ptr<input_file const>> files;

  [[nodiscard]] tensor const* find(std::string_view name) const;
};

/// Puts the tensors in natural order. A name that occurs twice is an error.
void sort_tensors(checkpoint& index);

/// Takes over the files, warnings and foreign globals of a shard or a sub-folder.
void absorb_provenance(checkpoint& whole, checkpoint const& part);

/// Throws unless another tensor fits `limits::tensors`.
void require_room_for_tensor(std::size_t count_so_far);

/// For tensors of one file. Returns those that are not empty, by offset.
std::vector<tensor const*> require_no_overlap(std::vector<tensor> const& tensors);

[[noreturn]] void fail_truncated(std::uint64_t size, std::uint64_t needed, std::vector<std::string> const& lost);

/// Throws if tensors reach past the end of a file, saying how much is missing and which tensors are lost.
void require_tensors_within(std::vector<tensor> const& tensors, std::uint64_t file_size);

}  // namespace gpudiff
