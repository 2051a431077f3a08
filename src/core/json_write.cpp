#include "core/json.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "core/format.hpp"
#include "core/parallel.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

[[gnu::flatten]] void append_string(std::string& out, std::string_view text) {
  auto const needs_care = [](char c) { return c == '"' || c == '\\' || static_cast<unsigned char>(c - ' ') >= 0x5F; };
  out += '"';
  while (!text.empty()) {
    auto const plain = static_cast<std::size_t>(std::ranges::find_if(text, needs_care) - text.begin());
    out.append(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) break;
    char32_t const c = take_character(text).value_or(replacement_character);
    if (c == '"' || c == '\\') {
      out += '\\';
      out += static_cast<char>(c);
    } else if (c == '\n') {
      out += "\\n";
    } else if (c < 0xA0) {
      out += formatted("\\u{:04x}", static_cast<unsigned>(c));
    } else {
      append_character(out, c);
    }
  }
  out += '"';
}

template <typename Number>
void append_number(std::string& out, Number number) {
  std::array<char, 32> digits{};
  std::string_view const text{digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
  out.append(text);
  if (std::is_floating_point_v<Number> && std::ranges::none_of(text, [](char c) { return c == '.' || c == 'e'; }))
    out += ".0";
}

bool is_table(value const& content) {
  return content.if_lazy() != nullptr || (!content.items().empty() && content.items()[0].if_object() != nullptr);
}

bool holds_table(object const& members) {
  return std::ranges::any_of(members, [](member const& entry) { return is_table(entry.content); });
}

class json_writer {
 public:
  explicit json_writer(text_sink const* sink, unsigned threads = 1) : sink_{sink}, threads_{threads} {}

  std::string take_text() { return std::move(out_); }

  /// `expand` puts each member or item of a container on a line of its own.
  void write(value const& content, bool expand) {
    if (std::string const* text = content.if_text()) {
      append_string(out_, *text);
    } else if (auto const count = content.if_count()) {
      append_number(out_, *count);
    } else if (auto const integer = content.if_integer()) {
      append_number(out_, *integer);
    } else if (auto const number = content.if_number()) {
      append_number(out_, *number);
    } else if (object const* members = content.if_object()) {
      write_list('{', '}', members->size(), expand, [&](std::size_t i) { write_member(members->begin()[i], expand); });
    } else if (array const* items = content.if_array()) {
      write_list('[', ']', items->size(), expand, [&](std::size_t i) { write_item((*items)[i], expand); });
    } else if (lazy_array const* lazy = content.if_lazy()) {
      write_lazy(*lazy, expand);
    } else {
      out_ += content.is_null() ? "null" : content.is_true() ? "true" : "false";
    }
  }

  void write_member(member const& entry, bool expand) {
    append_string(out_, entry.key);
    out_.append(": ", sink_ != nullptr ? 2 : 1);
    write(entry.content, expand);
  }

  template <typename WriteEntry>
  void write_list(char open, char close, std::size_t size, bool expand, WriteEntry const& write_entry) {
    out_ += open;
    ++depth_;
    for (std::size_t i = 0; i < size; ++i) {
      if (i != 0) out_ += ',';
      if (expand) {
        break_line();
      } else if (i != 0 && sink_ != nullptr) {
        out_ += ' ';
      }
      write_entry(i);
    }
    --depth_;
    if (expand && size != 0) break_line();
    out_ += close;
  }

 private:
  void write_lazy(lazy_array const& lazy, bool expand) {
    constexpr std::size_t slice_items = 256;
    constexpr std::size_t slices_per_thread = 8;
    if (!expand || threads_ == 1 || lazy.size <= slice_items)
      return write_list('[', ']', lazy.size, expand, [&](std::size_t i) { write_item(lazy.item(i), expand); });
    std::vector<std::string> slices(std::min(threads_ * slices_per_thread, lazy.size / slice_items + 1));
    (*sink_)(std::exchange(out_, {}) + '[');
    for (std::size_t first = 0; first < lazy.size; first += slices.size() * slice_items) {
      parallel_for(slices.size(), threads_, [&](std::size_t k) {
        std::size_t const begin = first + k * slice_items;
        slices[k] = lines_of(lazy, begin, std::min(lazy.size, begin + slice_items));
      });
      for (std::string const& slice : slices) (*sink_)(slice);
    }
    break_line();
    out_ += ']';
  }

  [[nodiscard]] std::string lines_of(lazy_array const& lazy, std::size_t begin, std::size_t end) const {
    std::string lines;
    text_sink const collect = [&](std::string_view text) { lines += text; };
    json_writer part{&collect};
    part.depth_ = depth_ + 1;
    for (std::size_t i = begin; i < end; ++i) {
      if (i != 0) part.out_ += ',';
      part.break_line();
      part.write_item(lazy.item(i), true);
    }
    return lines + part.out_;
  }

  void write_item(value const& item, bool expand) { write(item, expand && holds_table(item.members())); }

  void break_line() {
    constexpr std::size_t flush_bytes = 1 << 16;
    if (out_.size() >= flush_bytes) {
      (*sink_)(out_);
      out_.clear();
    }
    out_ += '\n';
    out_.append(2 * depth_, ' ');
  }

  text_sink const* sink_;  // Null for compact output.
  unsigned threads_;
  std::string out_;
  std::size_t depth_ = 0;
};

}  // namespace

std::string to_json(value const& content) {
  json_writer writer{nullptr};
  writer.write(content, false);
  return writer.take_text();
}

std::string to_json(std::size_t members, std::function<member(std::size_t)> const& member_at) {
  json_writer writer{nullptr};
  writer.write_list('{', '}', members, false, [&](std::size_t i) { writer.write_member(member_at(i), false); });
  return writer.take_text();
}

void write_json(value const& content, text_sink const& sink, unsigned threads) {
  json_writer writer{&sink, threads};
  writer.write(content, true);
  sink(writer.take_text() + "\n");
}

std::string to_indented_json(value const& content) {
  std::string text;
  write_json(content, [&](std::string_view piece) { text += piece; });
  return text;
}

std::string plain_text(value const& content) {
  return content.if_text() != nullptr ? content.text() : to_json(content);
}

}  // namespace gpudiff
