#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/file_format.hpp"
#include "formats/layout.hpp"

namespace gpudiff {

/// What a file's extension promises. Readers go by content, since extensions lie; this is for choosing among the files
/// of a folder, and for what to write.
struct container {
  std::string_view extension;
  /// Empty for another framework's file, which is read when it is named or alone, and is no rival of these.
  std::optional<file_format> format{};
  /// Null if gpudiff does not write it.
  file_layout (*lay_out)(file_contents const&) = nullptr;
  /// Data sets and other runtimes use the extension too.
  bool is_ambiguous = false;
};

/// Null unless files with this extension may hold weights.
container const* container_named(std::string_view path);
std::optional<file_format> format_named(std::string_view path);

/// Whether it is named like another framework's weights, such as model.onnx. A .pkl may be anything.
bool is_export_name(std::string_view path);

/// Throws unless `path` names a folder, or its extension a format that can be written.
void require_writable_format(std::string const& path);

/// Lays out the format that the extension of `path` names. Equal contents give equal bytes.
file_layout lay_out_file(std::string const& path, file_contents const& contents);

}  // namespace gpudiff
