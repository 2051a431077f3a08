#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace gpudiff {

class value;
struct member;
using array = std::vector<value>;

/// Members in the order they were added. Look-up is linear: walk a large object instead.
class object {
 public:
  object();
  object(std::initializer_list<member> members);
  object(object const& other);
  object(object&& other) noexcept;
  object& operator=(object const& other);
  object& operator=(object&& other) noexcept;
  ~object();

  [[nodiscard]] value const* find(std::string_view key) const;
  /// The member's value, or null.
  [[nodiscard]] value const& operator[](std::string_view key) const;
  /// Appends a member whose key is known to be new.
  void add(std::string key, value content);
  void set(std::string_view key, value content);
  void erase(std::string_view key);
  void reserve(std::size_t members);

  [[nodiscard]] member const* begin() const;
  [[nodiscard]] member const* end() const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }

 private:
  std::vector<member> members_;
};

/// Takes an object's members in order. A key is plain ASCII.
class field_writer {
 public:
  virtual ~field_writer() = default;

  virtual void text(std::string_view key, std::string_view content) = 0;
  virtual void count(std::string_view key, std::uint64_t content) = 0;
  virtual void counts(std::string_view key, std::vector<std::uint64_t> const& content) = 0;
  virtual void real(std::string_view key, double content) = 0;
  virtual void any(std::string_view key, value content) = 0;
};

object object_of(std::function<void(field_writer&)> const& write);

/// An array whose items are made as they are written, so that a report on a million tensors stays small.
/// `item` may be called on several threads at once.
struct lazy_array {
  std::size_t size;
  std::function<value(std::size_t)> item;
  /// If there is one, it gives an item's members, and JSON is written without making the item.
  std::function<void(std::size_t, field_writer&)> fields{};
};

lazy_array lazy_records(std::size_t size, std::function<void(std::size_t, field_writer&)> fields);

/// A JSON value. A number that is not finite is null.
class value {
 public:
  // NOLINTBEGIN(google-explicit-constructor): reports are written as nested literals.
  value();
  value(std::nullptr_t);
  value(bool flag);
  value(double number);
  template <std::signed_integral Integer>
  value(Integer number) : content_{static_cast<std::int64_t>(number)} {}
  template <std::unsigned_integral Integer>
  value(Integer number) : content_{static_cast<std::uint64_t>(number)} {}
  value(char const* text);
  value(std::string_view text);
  value(std::string text);
  value(array items);
  value(object members);
  value(lazy_array items);
  value(std::vector<std::string> const& texts);
  value(std::vector<std::uint64_t> const& numbers);
  template <typename T>
  value(std::optional<T> const& maybe) : value{maybe ? value{*maybe} : value{}} {}
  // NOLINTEND(google-explicit-constructor)
  value(value const& other);
  value(value&& other) noexcept;
  value& operator=(value const& other);
  value& operator=(value&& other) noexcept;
  ~value();

  [[nodiscard]] bool is_null() const { return std::holds_alternative<std::monostate>(content_); }
  [[nodiscard]] bool const* if_flag() const { return std::get_if<bool>(&content_); }
  [[nodiscard]] std::string const* if_text() const { return std::get_if<std::string>(&content_); }
  [[nodiscard]] array const* if_array() const { return std::get_if<array>(&content_); }
  [[nodiscard]] object const* if_object() const { return std::get_if<object>(&content_); }
  [[nodiscard]] lazy_array const* if_lazy() const;
  [[nodiscard]] std::optional<double> if_number() const;
  /// An integer of zero or more.
  [[nodiscard]] std::optional<std::uint64_t> if_count() const;
  [[nodiscard]] std::optional<std::int64_t> if_integer() const;

  /// Lenient views, which give an empty result for a value of another kind.
  [[nodiscard]] bool is_true() const { return if_flag() != nullptr && *if_flag(); }
  /// Neither null nor false, nor an empty list or object.
  [[nodiscard]] bool is_set() const;
  [[nodiscard]] std::string const& text() const;
  [[nodiscard]] array const& items() const;
  [[nodiscard]] object const& members() const;
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] value const& operator[](std::string_view key) const { return members()[key]; }

 private:
  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string, array, object,
               std::shared_ptr<lazy_array const>>
      content_;
};

struct member {
  std::string key;
  value content;
};

}  // namespace gpudiff
