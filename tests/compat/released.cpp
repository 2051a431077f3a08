#include "tests/compat/released.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>
#include <sstream>

#include "core/json.hpp"
#include "tests/support/tolerance.hpp"

namespace gpudiff {
namespace {

/// Prose, and what describes one run: these keep their type only.
bool may_vary(value const& record, std::string const& key) {
  bool const is_job = !record["status"].is_null();
  bool const is_written_file = record.members().size() == 2 && !record["name"].is_null();
  bool const is_file_size = key == "bytes" && (!record["output"].is_null() || is_written_file);
  return is_file_size || (is_job && key == "verdict") ||
         std::set<std::string>{"message", "reason", "error", "example", "version", "seconds", "bytes_read"}.contains(
             key);
}

/// A released report without the answers that were wrong, which README.md lists.
object without_corrected_answers(value const& released) {
  object kept = released.members();
  if (std::ranges::count(names_in(released["tensors"]), "ids") != 0 && released["total"].if_object() != nullptr) {
    object total = released["total"].members();
    for (char const* key : {"mean_abs", "rmse", "rel_l2", "cosine"}) total.erase(key);
    kept.set("total", std::move(total));
  }
  if (array settings = released["config"].items(); !settings.empty()) {
    std::erase_if(settings, [](value const& setting) { return setting["key"].text() == "torch_dtype"; });
    kept.set("config", std::move(settings));
  }
  return kept;
}

bool have_one_type(value const& a, value const& b) {
  return a.is_null() == b.is_null() && (a.if_text() == nullptr) == (b.if_text() == nullptr) &&
         a.if_number().has_value() == b.if_number().has_value();
}

void compare(value const& found, value const& released, std::string const& place, std::vector<std::string>& broken);

void compare_members(value const& found, value const& released, std::string const& place,
                     std::vector<std::string>& broken) {
  for (auto const& [key, was] : without_corrected_answers(released)) {
    value const& is = found[key];
    bool const is_kept = key == "warnings"         ? is.if_array() != nullptr && is.items().size() >= was.items().size()
                         : may_vary(released, key) ? have_one_type(is, was)
                                                   : std::abs(number(is) - number(was)) <= tolerance_of(released, key);
    if (found.members().find(key) == nullptr) {
      broken.push_back(formatted("{}.{} is gone", place, key));
    } else if (!is_kept) {
      compare(is, was, formatted("{}.{}", place, key), broken);
    }
  }
}

void compare(value const& found, value const& released, std::string const& place, std::vector<std::string>& broken) {
  if (released.if_object() != nullptr && found.if_object() != nullptr) {
    compare_members(found, released, place, broken);
  } else if (!released.items().empty() && found.items().size() == released.items().size()) {
    for (std::size_t i = 0; i < found.items().size(); ++i)
      compare(found.items()[i], released.items()[i], formatted("{}[{}]", place, i), broken);
  } else if (to_json(found) != to_json(released)) {
    broken.push_back(formatted("{} is {}, was {}", place, to_json(found), to_json(released)));
  }
}

}  // namespace

std::string released_inputs::released_path(std::string const& name) const {
  return formatted("{}/tests/compat/{}/{}", GPUDIFF_SOURCE_DIR, release_, name);
}

value released_inputs::released_json(std::string const& name) const {
  return parse_json(read_file(released_path(name)));
}

array released_inputs::released_lines(std::string const& name) const {
  array values;
  std::istringstream lines{read_file(released_path(name))};
  for (std::string line; std::getline(lines, line);) values.push_back(parse_json(line));
  EXPECT_FALSE(values.empty()) << name;
  return values;
}

std::vector<std::string> broken_promises(value const& found, value const& released) {
  std::vector<std::string> broken;
  compare(found, released, "", broken);
  return broken;
}

released_inputs::released_inputs(std::string release) : release_{std::move(release)} {
  shell(formatted("cp -r '{}' .", released_path("inputs/.")));
}

void released_inputs::restore_times() const {
  value const stamps = released_json("stamps.json");
  for (auto const& [name, stamp] : stamps.members()) {
    std::int64_t const nanoseconds = std::stoll(split(stamp.text(), ' ').at(1));
    timespec const time{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    if (exists(name)) {
      ASSERT_EQ(::utimensat(AT_FDCWD, path(name).c_str(), std::array{time, time}.data(), 0), 0);
    }
  }
}

void released_inputs::expect_released_weights(std::string const& output, std::string const& released_name) const {
  write("released", read_file(released_path(released_name)));
  EXPECT_THAT(load(output), testing::UnorderedElementsAreArray(load("released")));
  value const metadata = metadata_of("released");
  for (auto const& [key, was] : metadata.members()) {
    auto const parsed = [is_json = was.text().starts_with('{')](value const& v) {
      return is_json ? parse_json(v.text()) : v;
    };
    EXPECT_THAT(broken_promises(parsed(metadata_of(output)[key]), parsed(was)), IsEmpty()) << key;
  }
}

value released_inputs::report_of(std::string const& arguments, int exit_status) const {
  command_result const done = shell("set -f; gpudiff " + arguments + " --json");
  EXPECT_EQ(done.exit_status, exit_status) << arguments << "\n" << done.err;
  return done.out.empty() ? value{} : parse_json(done.out);
}

}  // namespace gpudiff
