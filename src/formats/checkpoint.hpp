#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/enum_names.hpp"
#include "core/error_type.hpp"
#include "core/file_format.hpp"
#include "core/notice.hpp"
#include "core/shape.hpp"
#include "core/value.hpp"
#include "formats/source.hpp"
#include "io/local_store.hpp"

namespace gpudiff {

/// How a weight is made from several stored tensors. src/weights finds these.
struct packing {
  /// Stands for its dtype in reports: "GPTQ4", "NF4", "F8_E4M3".
  std::string name;
  /// The stored tensors that it is made of, the codes first.
  std::vector<std::string> parts{};
  /// The relative L2 error that this gives bell-shaped weights.
  double expected_error = 0;
  /// Its channels were rescaled before they were quantized, so it is not its base plus rounding.
  bool is_rescaled = false;
  /// False for a stored tensor of a quantization that gpudiff cannot decode. Its values mean nothing by themselves.
  bool is_understood = true;
  /// Why not.
  std::string problem{};
};

struct tensor_header {
  std::string name;
  dtype type = dtype::f32;
  shape dims;
  /// Null unless it is a packed weight, whose `type` is the F32 that it decodes to, or is not understood.
  std::shared_ptr<packing const> packed_as{};
  /// A NumPy array, or inside an object, of a torch file. The base digests in deltas of release 0.1.0 leave these out.
  bool is_pickled_extra = false;

  [[nodiscard]] bool is_understood() const { return !packed_as || packed_as->is_understood; }
  [[nodiscard]] bool is_packed() const { return packed_as && packed_as->is_understood; }
  /// Its dtype or its packing, as reports spell it.
  [[nodiscard]] std::string_view type_name() const { return is_packed() ? packed_as->name : name_of(type); }
  [[nodiscard]] std::uint64_t count() const { return element_count(dims); }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_of(type, count()); }
};

struct tensor : tensor_header {
  location where;
};

/// Equal for two tensors only if they have the same values.
using tensor_identity = std::tuple<std::uint64_t, hash128, std::uint64_t, dtype>;
inline tensor_identity identity_of(tensor const& entry) {
  return {entry.where.offset, entry.where.data->identity(), entry.count(), entry.type};
}

/// A ZIP record, with the CRC-32 that its file gives for it.
struct checksummed_bytes {
  std::string name;
  location where;
  std::uint64_t bytes;
  std::uint32_t crc;
};

/// A JSON file beside the weights that says what they mean, such as config.json.
struct settings_file {
  /// Of the tensors that it describes: "unet." in a pipeline, "2_Dense." in a module, else empty.
  std::string prefix;
  std::string name;
  /// Null if it could not be read.
  value content;
  std::shared_ptr<input_file const> file;
  /// Why it could not be read. The message starts with its path.
  std::optional<error> problem{};
  /// False if the server would not say whether it exists, and most models have none.
  bool is_expected = true;
};

/// A part of an input that holds tensors and is not among those that were read.
struct unread_part {
  std::string name;
  /// A verdict on the weights is not clean over it. False for training state, and for what --root left out.
  bool may_be_weights;
};

/// What an ONNX graph says of a tensor of codes: a value is (code - zero point) x scale.
struct stated_codes {
  std::string scale, zero_point;
  /// Those of the weight.
  shape dims{};
  /// Along which the scales change, from the end if it is negative. None if the graph does not say.
  std::optional<std::int64_t> axis{};
  /// How many values along that axis share a scale. 0 if each index has one for all of its values.
  std::uint64_t block = 0;
  /// If the codes are fields in bytes. Else 0.
  std::uint32_t bits = 0;
  bool is_signed = false;
  /// MatMulNBits: each row's zero points fill whole bytes, and the default is the middle code.
  bool is_by_rows = false;
};

/// A validated index of tensors. It holds no tensor data.
struct checkpoint {
  file_format format = file_format::safetensors;
  std::vector<tensor> tensors;  ///< in natural name order
  object metadata;
  /// What a trainer keeps of its optimizer, scheduler and scaler in plain numbers, such as
  /// `lr_schedulers.0.last_epoch`.
  std::vector<std::pair<std::string, double>> trainer_numbers;
  /// By the name of the codes.
  std::map<std::string, stated_codes> codes;
  std::vector<std::string> foreign_globals;
  std::vector<notice> notices;
  /// Filled only on request.
  std::vector<checksummed_bytes> checksums;
  /// There are tensors outside the root that was read.
  bool has_other_parts = false;
  /// It is a sentence-transformers model, and was read as its modules.json says.
  bool has_modules = false;
  /// `part_choice::stored` would give other tensors.
  bool differs_as_stored = false;
  std::vector<unread_part> unread;
  std::vector<settings_file> settings;
  /// Every file that it was read from, indexes included.
  std::vector<std::shared_ptr<input_file const>> files;

  [[nodiscard]] tensor const* find(std::string_view name) const;
  /// Null if there is no such file, or it could not be read.
  [[nodiscard]] value const& settings_in(std::string_view name, std::string_view prefix = {}) const;
};

/// Which of a folder's sub-folders are parts of its model.
enum class part_choice {
  loaded,  ///< those that its modules.json or model_index.json names
  stored,  ///< in a pipeline all that have weights, and else none
};

constexpr std::array<std::string_view, 2> names_of_enum(part_choice /*tag*/) { return {"loaded", "stored"}; }

struct open_options {
  std::shared_ptr<store const> files = local_store();
  /// The part of a torch file or DCP folder to read. Other formats have no parts and ignore it.
  std::string root{};
  bool list_checksums = false;
  part_choice parts = part_choice::loaded;
};

/// Adds to `index.unread`, where each name stands once.
void list_unread(checkpoint& index, std::vector<unread_part> const& parts);

/// The names of the unread parts that may be weights.
std::vector<std::string> unread_weights_of(checkpoint const& index);

/// Puts the tensors in natural order. A name that occurs twice is an error.
void sort_tensors(checkpoint& index);

/// Takes over the files, notices, foreign globals, trainer's numbers and unread parts of a shard or a sub-folder.
/// `prefix` goes before the names of those parts.
void absorb_provenance(checkpoint& whole, checkpoint const& part, std::string const& prefix = {});

/// Moves tensors to the end of `whole`, with `prefix` before their names.
void append_tensors(checkpoint& whole, std::vector<tensor> tensors, std::string const& prefix);

/// Throws unless another tensor fits `limits::tensors`.
void require_room_for_tensor(std::size_t count_so_far);

/// For tensors of one file. Returns those that are not empty, by offset.
std::vector<tensor const*> require_no_overlap(std::vector<tensor> const& tensors);

/// Runs `action`, and adds the file and the tensor to its errors.
template <typename Action>
decltype(auto) reading(tensor const& input, Action&& action) {
  try {
    return action();
  } catch (error const& cause) {
    fail(cause.code(), "{}: tensor '{}': {}", input.where.data->origin(), input.name, cause.what());
  }
}

[[noreturn]] void fail_truncated(std::uint64_t size, std::uint64_t needed, std::vector<std::string> const& lost);

/// Throws if tensors reach past the end of a file, saying how much is missing and which tensors are lost.
void require_tensors_within(std::vector<tensor> const& tensors, std::uint64_t file_size);

}  // namespace gpudiff
