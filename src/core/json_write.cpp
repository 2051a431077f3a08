#include "core/json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/format.hpp"
#include "core/parallel.hpp"
#include "core/utf8.hpp"

namespace gpudiff {
namespace {

/// Unlike a string, it lends its room, so that a number is printed in place.
class text_buffer {
 public:
  /// At least so many bytes at the end. `end_at` says how far they were filled.
  char* room(std::size_t bytes) {
    if (text_.size() - size_ < bytes) text_.resize(2 * (size_ + bytes));
    return text_.data() + size_;
  }
  void end_at(char const* end) { size_ = static_cast<std::size_t>(end - text_.data()); }

  void operator+=(std::string_view text) { end_at(std::ranges::copy(text, room(text.size())).out); }
  void operator+=(char c) {
    *room(1) = c;
    ++size_;
  }

  [[nodiscard]] std::string_view text() const { return {text_.data(), size_}; }
  void clear() { size_ = 0; }

 private:
  std::string text_;
  std::size_t size_ = 0;
};

/// How many bytes from the start need no escape and no decoding.
std::size_t plain_length(std::string_view text) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  std::size_t length = 0;
  for (std::uint64_t word = 0; length + sizeof word <= text.size(); length += sizeof word) {
    std::memcpy(&word, &text[length], sizeof word);
    // Each term sets the top bit of a byte that is below a space, past the tilde, a quote or a backslash.
    if ((((word - ' ' * ones) | (word + ones) | word | ((word ^ '"' * ones) - ones) | ((word ^ '\\' * ones) - ones)) &
         0x80 * ones) != 0)
      break;
  }
  auto const needs_care = [](char c) { return c == '"' || c == '\\' || static_cast<unsigned char>(c - ' ') >= 0x5F; };
  return static_cast<std::size_t>(std::find_if(text.begin() + length, text.end(), needs_care) - text.begin());
}

void append_string(text_buffer& out, std::string_view text) {
  out += '"';
  while (!text.empty()) {
    std::size_t const plain = plain_length(text);
    out += text.substr(0, plain);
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
      std::string encoded;
      append_character(encoded, c);
      out += encoded;
    }
  }
  out += '"';
}

template <typename Number>
void append_number(text_buffer& out, Number number) {
  constexpr std::size_t longest = 32;
  char* const start = out.room(longest);
  char* const end = std::to_chars(start, start + longest, number).ptr;
  out.end_at(end);
  if (std::is_floating_point_v<Number> && std::none_of(start, end, [](char c) { return c == '.' || c == 'e'; }))
    out += ".0";
}

bool is_table(value const& content) {
  return content.if_lazy() != nullptr || (!content.items().empty() && content.items()[0].if_object() != nullptr);
}

bool holds_table(object const& members) {
  return std::ranges::any_of(members, [](member const& entry) { return is_table(entry.content); });
}

class json_writer final : private field_writer {
 public:
  explicit json_writer(text_sink const* sink, unsigned threads = 1) : sink_{sink}, threads_{threads} {}

  [[nodiscard]] std::string written() const { return std::string{out_.text()}; }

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
    out_ += sink_ != nullptr ? ": " : ":";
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
      return write_list('[', ']', lazy.size, expand, [&](std::size_t i) { write_lazy_item(lazy, i, expand); });
    std::vector<json_writer> slices(std::min(threads_ * slices_per_thread, lazy.size / slice_items + 1),
                                    json_writer{sink_});
    out_ += '[';
    flush();
    for (std::size_t first = 0; first < lazy.size; first += slices.size() * slice_items) {
      parallel_for(slices.size(), threads_, [&](std::size_t k) {
        std::size_t const begin = first + k * slice_items;
        slices[k].hold_lines(lazy, begin, std::min(lazy.size, begin + slice_items), depth_ + 1);
      });
      for (json_writer& slice : slices) slice.flush();
    }
    break_line();
    out_ += ']';
  }

  /// Nothing reaches the sink until `flush`.
  void hold_lines(lazy_array const& lazy, std::size_t begin, std::size_t end, std::size_t depth) {
    depth_ = depth;
    flush_bytes_ = SIZE_MAX;
    for (std::size_t i = begin; i < end; ++i) {
      if (i != 0) out_ += ',';
      break_line();
      write_lazy_item(lazy, i, true);
    }
  }

  void write_lazy_item(lazy_array const& lazy, std::size_t i, bool expand) {
    if (!lazy.fields) return write_item(lazy.item(i), expand);
    out_ += '{';
    lazy.fields(i, *this);
    out_ += '}';
  }

  void start_field(std::string_view key) {
    bool const is_first = out_.text().back() == '{';
    char* end = out_.room(key.size() + 6);
    if (!is_first) *end++ = ',';
    if (!is_first && sink_ != nullptr) *end++ = ' ';
    *end++ = '"';
    end = std::ranges::copy(key, end).out;
    *end++ = '"';
    *end++ = ':';
    if (sink_ != nullptr) *end++ = ' ';
    out_.end_at(end);
  }

  void text(std::string_view key, std::string_view content) override {
    start_field(key);
    append_string(out_, content);
  }
  void count(std::string_view key, std::uint64_t content) override {
    start_field(key);
    append_number(out_, content);
  }
  void counts(std::string_view key, std::vector<std::uint64_t> const& content) override {
    start_field(key);
    write_list('[', ']', content.size(), false, [&](std::size_t i) { append_number(out_, content[i]); });
  }
  void real(std::string_view key, double content) override {
    if (!std::isfinite(content)) return any(key, {});
    start_field(key);
    append_number(out_, content);
  }
  void any(std::string_view key, value content) override {
    start_field(key);
    write(content, false);
  }

  void write_item(value const& item, bool expand) { write(item, expand && holds_table(item.members())); }

  void flush() {
    (*sink_)(out_.text());
    out_.clear();
  }

  void break_line() {
    if (out_.text().size() >= flush_bytes_) flush();
    out_ += '\n';
    out_.end_at(std::fill_n(out_.room(2 * depth_), 2 * depth_, ' '));
  }

  text_sink const* sink_;  // Null for compact output.
  unsigned threads_;
  text_buffer out_;
  std::size_t flush_bytes_ = 1 << 16;
  std::size_t depth_ = 0;
};

}  // namespace

std::string to_json(value const& content) {
  json_writer writer{nullptr};
  writer.write(content, false);
  return writer.written();
}

std::string to_json(std::size_t members, std::function<member(std::size_t)> const& member_at) {
  json_writer writer{nullptr};
  writer.write_list('{', '}', members, false, [&](std::size_t i) { writer.write_member(member_at(i), false); });
  return writer.written();
}

void write_json(value const& content, text_sink const& sink, unsigned threads) {
  json_writer writer{&sink, threads};
  writer.write(content, true);
  sink(writer.written() + "\n");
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
