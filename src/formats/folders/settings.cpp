#include "formats/folders/settings.hpp"

#include "core/decode_text.hpp"
#include "core/json_read.hpp"
#include "formats/limits.hpp"
#include "io/paths.hpp"

namespace gpudiff {

value read_python_json(input_file const& file) {
  return with_context(file.path(), [&] {
    if (file.size() > limits::header_bytes)
      fail(errc::unsupported, "it is past the limit of {}", human_bytes(limits::header_bytes));
    std::string bytes(file.size(), '\0');
    file.read(0, writable_bytes_in(bytes));
    return parse_python_json(decode_text_file(bytes));
  });
}

void read_settings(store const& files, std::string const& folder, std::string const& prefix, checkpoint& index) {
  for (char const* name : settings_names) {
    std::string const path = join_path(folder, name);
    if (!files.status(path)) continue;
    settings_file& found = index.settings.emplace_back(settings_file{prefix, name, {}, nullptr});
    try {
      found.file = with_context(path, [&] { return files.open(path); });
      found.content = read_python_json(*found.file);
    } catch (error const& cause) {
      index.warnings.push_back(formatted("{}; its settings were not read", cause.what()));
    }
  }
}

}  // namespace gpudiff
