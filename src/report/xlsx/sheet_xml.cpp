#include "report/xlsx/sheet_xml.hpp"

#include <new>
#include <sstream>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"

namespace gpudiff::sheet_xml {
namespace {

using pugi::xml_node;

/// Some writers put a namespace prefix on every name.
std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

}  // namespace

xml_node descendant(xml_node parent, std::string_view name) {
  return parent.find_node([&](xml_node node) { return local_name(node.name()) == name; });
}

void load(pugi::xml_document& document, std::string const& xml, bool is_fragment) {
  unsigned const options =
      pugi::parse_default | pugi::parse_ws_pcdata_single | (is_fragment ? pugi::parse_fragment : 0);
  pugi::xml_parse_result const result = document.load_buffer(xml.data(), xml.size(), options);
  if (result.status == pugi::status_out_of_memory) throw std::bad_alloc{};
  if (!result) fail(errc::corrupt_file, "its XML is damaged: {}", result.description());
}

std::string text_of(pugi::xml_document const& document, bool has_declaration) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);
  document.save(out, "", pugi::format_raw | (has_declaration ? 0 : pugi::format_no_declaration));
  return out.str();
}

std::string string_item(xml_node item) {
  std::string text;
  for (xml_node const part : item.children()) {
    if (local_name(part.name()) == "t") text += part.child_value();
    if (local_name(part.name()) == "r") text += descendant(part, "t").child_value();
  }
  return text;
}

std::string column_letters(std::size_t column) {
  std::string letters;
  for (++column; column != 0; column = (column - 1) / 26)
    letters.insert(letters.begin(), static_cast<char>('A' + (column - 1) % 26));
  return letters;
}

std::size_t column_of(xml_node cell, std::size_t next) {
  std::size_t number = 0;
  for (char const* c = cell.attribute("r").value(); *c >= 'A' && *c <= 'Z' && number <= most_columns; ++c)
    number = 26 * number + static_cast<std::size_t>(*c - 'A') + 1;
  return number == 0 ? next : number - 1;
}

std::string storable(std::string_view text) {
  constexpr std::size_t longest = 32'000;
  std::string stored;
  while (!text.empty() && stored.size() < longest) {
    bool const looks_escaped = text.starts_with("_x") && text.size() >= 7 && text[6] == '_';
    char32_t const c = take_character(text).value_or(replacement_character);
    if (looks_escaped || (c < 0x20 && c != '\t' && c != '\n') || c == 0xFFFE || c == 0xFFFF) {
      stored += formatted("_x{:04X}_", static_cast<unsigned>(c));
    } else {
      append_character(stored, c);
    }
  }
  return stored;
}

std::string cell_xml(std::string const& prefix, std::size_t number, std::size_t column, value const& content) {
  std::string const start = formatted(R"(<{}c r="{}{}")", prefix, column_letters(column), number);
  if (content.if_number()) return formatted("{1}><{0}v>{2}</{0}v></{0}c>", prefix, start, to_json(content));
  std::string const text =
      replace_all(replace_all(replace_all(storable(plain_text(content)), "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
  return formatted(R"({1} t="inlineStr"><{0}is><{0}t xml:space="preserve">{2}</{0}t></{0}is></{0}c>)", prefix, start,
                   text);
}

std::vector<std::string> read_shared_strings(std::string const& xml) {
  pugi::xml_document document;
  load(document, xml);
  std::vector<std::string> texts;
  for (xml_node const item : document.document_element().children()) texts.push_back(string_item(item));
  return texts;
}

std::string relationship_target(std::string const& xml, char const* attribute, std::string const& ending) {
  pugi::xml_document document;
  load(document, xml);
  auto const matches = [&](xml_node node) {
    return std::string_view{node.attribute(attribute).value()}.ends_with(ending);
  };
  return document.document_element().find_child(matches).attribute("Target").value();
}

std::string first_sheet_id(std::string const& xml) {
  pugi::xml_document document;
  load(document, xml);
  return descendant(document, "sheet")
      .find_attribute([](pugi::xml_attribute a) { return local_name(a.name()) == "id"; })
      .value();
}

}  // namespace gpudiff::sheet_xml
