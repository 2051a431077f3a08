#include "core/value.hpp"

#include <cmath>
#include <limits>

#include "core/ranges.hpp"

namespace gpudiff {
namespace {

template <typename T>
T const& or_empty(T const* found) {
  static T const empty{};
  return found != nullptr ? *found : empty;
}

class object_builder final : public field_writer {
 public:
  void text(std::string_view key, std::string_view content) override { any(key, content); }
  void count(std::string_view key, std::uint64_t content) override { any(key, content); }
  void counts(std::string_view key, std::vector<std::uint64_t> const& content) override { any(key, content); }
  void real(std::string_view key, double content) override { any(key, content); }
  void any(std::string_view key, value content) override { built.add(std::string{key}, std::move(content)); }

  object built;
};

}  // namespace

object object_of(std::function<void(field_writer&)> const& write) {
  object_builder builder;
  write(builder);
  return std::move(builder.built);
}

lazy_array lazy_records(std::size_t size, std::function<void(std::size_t, field_writer&)> fields) {
  auto item = [fields](std::size_t i) { return object_of([&](field_writer& out) { fields(i, out); }); };
  return {size, std::move(item), std::move(fields)};
}

// Out of line, since inlining the variant's copies and destructor into every report doubles the build time.
object::object() = default;
object::object(std::initializer_list<member> members) : members_{members} {}
object::object(object const& other) = default;
object::object(object&& other) noexcept = default;
object& object::operator=(object const& other) = default;
object& object::operator=(object&& other) noexcept = default;
object::~object() = default;

value const* object::find(std::string_view key) const {
  for (member const& entry : members_) {
    if (entry.key == key) return &entry.content;
  }
  return nullptr;
}

value const& object::operator[](std::string_view key) const { return or_empty(find(key)); }

// Flattened, since a report makes millions of these calls.
[[gnu::flatten]] void object::add(std::string key, value content) {
  members_.push_back({std::move(key), std::move(content)});
}

void object::set(std::string_view key, value content) {
  for (member& entry : members_) {
    if (entry.key == key) {
      entry.content = std::move(content);
      return;
    }
  }
  add(std::string{key}, std::move(content));
}

void object::erase(std::string_view key) {
  std::erase_if(members_, [&](member const& entry) { return entry.key == key; });
}

void object::reserve(std::size_t members) { members_.reserve(members); }
member const* object::begin() const { return members_.data(); }
member const* object::end() const { return members_.data() + members_.size(); }
std::size_t object::size() const { return members_.size(); }

value::value() = default;
value::value(std::nullptr_t) {}
value::value(bool flag) : content_{flag} {}
value::value(double number) {
  if (std::isfinite(number)) content_ = number;
}
value::value(char const* text) : content_{std::string{text}} {}
value::value(std::string_view text) : content_{std::string{text}} {}
value::value(std::string text) : content_{std::move(text)} {}
value::value(array items) : content_{std::move(items)} {}
value::value(object members) : content_{std::move(members)} {}
value::value(lazy_array items) : content_{std::make_shared<lazy_array const>(std::move(items))} {}
value::value(std::vector<std::string> const& texts) : content_{array(texts.begin(), texts.end())} {}
value::value(std::vector<std::uint64_t> const& numbers) : content_{array(numbers.begin(), numbers.end())} {}
value::value(value const& other) = default;
value::value(value&& other) noexcept = default;
value& value::operator=(value const& other) = default;
value& value::operator=(value&& other) noexcept = default;
value::~value() = default;

lazy_array const* value::if_lazy() const {
  auto const* lazy = std::get_if<std::shared_ptr<lazy_array const>>(&content_);
  return lazy != nullptr ? lazy->get() : nullptr;
}

std::optional<double> value::if_number() const {
  if (auto const* real = std::get_if<double>(&content_)) return *real;
  if (auto const* whole = std::get_if<std::int64_t>(&content_)) return static_cast<double>(*whole);
  if (auto const* count = std::get_if<std::uint64_t>(&content_)) return static_cast<double>(*count);
  return std::nullopt;
}

std::optional<std::uint64_t> value::if_count() const {
  if (auto const* count = std::get_if<std::uint64_t>(&content_)) return *count;
  auto const* whole = std::get_if<std::int64_t>(&content_);
  if (whole != nullptr && *whole >= 0) return static_cast<std::uint64_t>(*whole);
  return std::nullopt;
}

std::optional<std::int64_t> value::if_integer() const {
  if (auto const* whole = std::get_if<std::int64_t>(&content_)) return *whole;
  auto const* count = std::get_if<std::uint64_t>(&content_);
  if (count != nullptr && *count <= std::numeric_limits<std::int64_t>::max()) return static_cast<std::int64_t>(*count);
  return std::nullopt;
}

bool value::is_set() const {
  if (if_array() != nullptr || if_object() != nullptr) return !items().empty() || !members().empty();
  return if_flag() != nullptr ? *if_flag() : !is_null();
}

std::string const& value::text() const { return or_empty(if_text()); }
array const& value::items() const { return or_empty(if_array()); }
object const& value::members() const { return or_empty(if_object()); }

std::vector<std::string> value::texts() const { return vector_from(items(), &value::text); }

}  // namespace gpudiff
