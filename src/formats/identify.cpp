#include "formats/identify.hpp"

#include <array>
#include <optional>
#include <utility>

#include "core/bytes.hpp"
#include "core/decode_text.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"

namespace gpudiff {
namespace {

using namespace std::string_view_literals;

constexpr auto other_signatures = std::to_array<std::pair<std::string_view, char const*>>({
    {"version https://git-lfs", "a Git LFS pointer, not the weights; run `git lfs pull`"},
    {"tjgg", "a GGJT file, a format older than GGUF; convert it with llama.cpp"},
    {"lmgg", "a GGML file, a format older than GGUF; convert it with llama.cpp"},
    {"fmgg", "a GGMF file, a format older than GGUF; convert it with llama.cpp"},
    {"\x28\xB5\x2F\xFD", "a zstd archive; unpack it first"},
    {"\xFD"
     "7zXZ",
     "an xz archive; unpack it first"},
});

/// The first pickle holds one integer. From protocol 4 on, a frame header comes before it.
bool is_legacy_torch(std::string_view start) {
  constexpr std::string_view magic = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
  return start.starts_with('\x80') && contains(start.substr(0, 11 + magic.size()), magic);
}

/// A header length can start like a pickle, a ZIP file or JSON, but its high bytes are zero and text follows it.
bool is_safetensors(std::string_view start) {
  if (start.size() < 9) return false;
  auto const length = little_at<std::uint64_t>(start, 0);
  bool const starts_like_json = contains("{[ \t\r\n"sv, start[8]);
  return (length != 0 && length < (1ULL << 32) && starts_like_json) ||
         (start[8] == '{' && start[0] != '{' && start.substr(0, 8).find_first_of("\0\xFF"sv) != std::string_view::npos);
}

std::optional<file_kind> kind_of_export(std::string_view start) {
  if (start.starts_with("\x89HDF")) return file_kind::hdf5;
  if (start.starts_with("\x93NUMPY")) return file_kind::numpy;
  if (start.starts_with("\x1F\x8B\x08")) return file_kind::gzip;
  if (start.size() > 262 && start.substr(257, 5) == "ustar") return file_kind::tar;
  if (start.size() < 9) return std::nullopt;
  auto const byte = [&](std::size_t i) { return static_cast<std::uint8_t>(start[i]); };
  if (byte(0) == 0x80 && byte(1) >= 2 && byte(1) <= 5) return file_kind::pickle;
  // The version of its format, and then another field of a ModelProto.
  if (byte(0) == 0x08 && byte(1) != 0 && byte(1) < 64 && contains("\x12\x1A\x22\x28\x32\x3A\x42"sv, start[2]))
    return file_kind::onnx;
  // A map, and the length of its first key.
  std::size_t const key = byte(0) == 0xDE ? 3 : byte(0) == 0xDF ? 5 : byte(0) > 0x80 && byte(0) < 0x90 ? 1 : 0;
  if (key != 0 && ((byte(key) > 0xA0 && byte(key) < 0xC0) || byte(key) == 0xD9)) return file_kind::msgpack;
  return std::nullopt;
}

}  // namespace

file_kind identify(std::string_view start) {
  if (start.empty()) fail(errc::corrupt_file, "the file is empty; copy or download it again");
  if (start.starts_with("GGUF")) return file_kind::gguf;
  if (is_legacy_torch(start)) return file_kind::torch_legacy;
  if (is_safetensors(start)) return file_kind::safetensors;
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return file_kind::torch_zip;
  if (std::optional<file_kind> const kind = kind_of_export(start)) return *kind;
  for (auto const& [signature, what] : other_signatures) {
    if (start.starts_with(signature)) fail(errc::corrupt_file, "this is {}", what);
  }
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    fail(errc::corrupt_file, "it starts with only zero bytes, as an unfinished download or copy does");
  }
  std::string const decoded = decode_text_start(start);
  std::string_view const text = contains(decoded, '\0') ? "" : trimmed(decoded);
  if (text.starts_with('{')) return file_kind::shard_index;
  if (text.starts_with('<')) {
    fail(errc::corrupt_file, "this is an HTML or XML page, not a checkpoint; the download probably failed");
  }
  if (start.size() < 9) return file_kind::safetensors;  // Its reader says how short the file is.
  fail(errc::corrupt_file,
       "not a checkpoint: its {} matches none of safetensors, torch, GGUF and the other formats that gpudiff reads",
       contains(start, '\0') ? "header" : "text");
}

}  // namespace gpudiff
