#pragma once

#include <functional>

#include "formats/checkpoint.hpp"
#include "formats/onnx/wire.hpp"

namespace gpudiff::onnx {

/// Opens a file of external data, by its path from the model's folder.
using data_opener = std::function<std::shared_ptr<input_file const>(std::string const&)>;

struct stored_tensor {
  /// Its location is null if it holds text, or values of a type that gpudiff does not know.
  tensor content{};
  bool is_text = false;
  /// For 4-bit integers, whose `content` is their bytes.
  std::optional<shape> nibble_dims{};
  bool is_signed = false;
};

class tensor_reader {
 public:
  explicit tensor_reader(data_opener open_data) : open_data_{std::move(open_data)} {}

  /// Reads a TensorProto of so many bytes.
  stored_tensor read(byte_cursor& input, std::uint64_t bytes);

 private:
  data_opener open_data_;
  /// Of all the values that it holds in memory.
  std::uint64_t decoded_bytes_ = 0;
};

}  // namespace gpudiff::onnx
