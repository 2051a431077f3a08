#include "jobs/manifest.hpp"

#include "core/decode_text.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"
#include "jobs/make_job.hpp"
#include "jobs/path_patterns.hpp"

namespace gpudiff {
namespace {

constexpr std::size_t largest_manifest = 256'000'000;

std::string id_of(object const& fields) {
  for (member const& entry : fields) {
    if (canonical_key(entry.key) != "id" || entry.content.is_null()) continue;
    std::string id = plain_text(entry.content);
    if (id.empty() || (entry.content.if_text() == nullptr && !entry.content.if_count())) {
      fail(errc::usage, "id: expected a name, not {}", to_json(entry.content));
    }
    return id;
  }
  return {};
}

/// The top-level keys, each in its one spelling.
object sections_of(value const& root) {
  if (root.if_array() != nullptr) return {{"jobs", root}};
  if (root.if_object() == nullptr) fail(errc::usage, "expected a list of jobs, or an object with \"jobs\"");
  std::vector<std::string> const known{"jobs", "defaults", "out", "$schema"};
  object sections;
  for (member const& entry : root.members()) {
    std::string const key = canonical_key(entry.key);
    if (key == "op") fail(errc::usage, "this is one job; put it in a list: [{{...}}]");
    if (!contains(known, key)) fail(errc::usage, "unknown key '{}'{}", entry.key, suggestion(key, known));
    if (sections.find(key) != nullptr) fail(errc::usage, "'{}' is given twice", key);
    sections.add(key, entry.content);
  }
  if (sections["jobs"].if_array() == nullptr) fail(errc::usage, "'jobs' is missing or is not a list");
  if (!sections["defaults"].is_null() && sections["defaults"].if_object() == nullptr)
    fail(errc::usage, "'defaults' is not an object");
  return sections;
}

}  // namespace

std::string place_of(std::size_t entry) { return formatted("jobs[{}]", entry); }

manifest parse_manifest(std::string_view bytes, std::string const& folder, std::shared_ptr<store const> const& files,
                        object const& overrides) {
  std::string text = decode_text_file(bytes);
  if (trimmed(text).empty()) fail(errc::usage, "the manifest is empty");
  object const sections = sections_of(parse_relaxed_json(std::move(text)));
  check_defaults(sections["defaults"].members());
  object defaults = overrides;  // The first of two defaults for one option wins.
  for (member const& entry : sections["defaults"].members()) defaults.add(entry.key, entry.content);

  manifest result;
  result.folder = folder;
  result.files = files;
  result.out = with_context("out", [&] {
    value const& out = sections["out"];
    return join_path(folder,
                     out.is_null()
                         ? "gpudiff-out"
                         : local_output(expand_variables(normalise({"out", option_kind::output_path}, out).text())));
  });
  for (value const& fields : sections["jobs"].items()) {
    std::size_t const number = result.entries.size();
    result.entries.push_back(with_context(place_of(number), [&] {
      if (fields.if_object() == nullptr) fail(errc::usage, "expected an object with \"op\" and \"inputs\"");
      return manifest_entry{number, id_of(fields.members()),
                            make_job(fields.members(), defaults, folder, job_origin::manifest, files)};
    }));
  }
  return result;
}

manifest read_manifest(std::string const& path, std::shared_ptr<store const> const& files, object const& overrides) {
  if (has_scheme(path))
    fail(errc::usage, "{}: a manifest is a local file, or - for standard input", without_secrets(path));
  bool const is_stdin = path == "-";
  return with_context(is_stdin ? "standard input" : path, [&] {
    // A pipe such as /dev/fd/63 has no folder of its own to be relative to.
    std::string const folder = is_regular_file(path) && !path.starts_with("/dev/") ? parent_of(path) : "";
    manifest result = parse_manifest(read_whole_file(path, largest_manifest), folder, files, overrides);
    if (!is_stdin) result.path = path;
    return result;
  });
}

}  // namespace gpudiff
