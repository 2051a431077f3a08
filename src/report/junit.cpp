#include "report/writers.hpp"

#include <algorithm>
#include <array>
#include <pugixml.hpp>
#include <sstream>

#include "core/text.hpp"
#include "report/printable.hpp"
#include "report/text.hpp"

namespace gpudiff {
namespace {

using case_outcome = test_case::outcome;

/// XML cannot hold controls, nor U+FFFE and U+FFFF, even as references.
std::string xml_safe(std::string const& text) {
  return replace_all(replace_all(printable(text), "\xEF\xBF\xBE", "\\ufffe"), "\xEF\xBF\xBF", "\\uffff");
}

void set_lines(pugi::xml_node node, std::vector<std::string> lines) {
  for (std::string& line : lines) line = xml_safe(line);
  node.text() = join(lines, "\n").c_str();
}

test_case whole_check(report const& result) {
  std::string text;
  write_text(result, {}, [&](std::string_view part) { text += part; });
  std::vector<std::string> inputs;
  for (value const& input : result.data["models"].items()) inputs.push_back(input["path"].text());
  return {result.data["op"].text(), join_some(inputs, 2),
          result.check_failed ? case_outcome::failed : case_outcome::passed, split(trimmed(text), '\n')};
}

void add_case(pugi::xml_node suite, test_case const& entry) {
  constexpr std::array tags{"system-out", "failure", "error", "skipped"};
  pugi::xml_node node = suite.append_child("testcase");
  node.append_attribute("classname") = xml_safe(entry.group).c_str();
  node.append_attribute("name") = xml_safe(entry.name).c_str();
  if (entry.ending == case_outcome::passed && entry.lines.empty()) return;
  pugi::xml_node detail = node.append_child(tags.at(static_cast<std::size_t>(entry.ending)));
  if (entry.ending != case_outcome::passed && !entry.lines.empty())
    detail.append_attribute("message") = xml_safe(entry.lines[0]).c_str();
  set_lines(detail, entry.lines);
}

}  // namespace

void write_junit(report const& result, text_sink const& sink) {
  std::vector<test_case> cases = result.cases ? result.cases() : std::vector<test_case>{};
  auto const count = [&](case_outcome ending) {
    return std::ranges::count_if(cases, [&](test_case const& entry) { return entry.ending == ending; });
  };
  if (!result.cases || (result.check_failed && count(case_outcome::failed) == 0)) cases.push_back(whole_check(result));

  pugi::xml_document document;
  pugi::xml_node const all = document.append_child("testsuites");
  pugi::xml_node suite = pugi::xml_node{all}.append_child("testsuite");
  suite.append_attribute("name") = "gpudiff";
  for (pugi::xml_node node : {all, suite}) {
    node.append_attribute("tests") = cases.size();
    node.append_attribute("failures") = count(case_outcome::failed);
    node.append_attribute("errors") = count(case_outcome::error);
  }
  suite.append_attribute("skipped") = count(case_outcome::skipped);
  for (test_case const& entry : cases) add_case(suite, entry);
  if (!result.warnings.empty()) set_lines(suite.append_child("system-err"), result.warnings);
  std::ostringstream text;
  document.save(text, "  ");
  sink(text.str());
}

}  // namespace gpudiff
