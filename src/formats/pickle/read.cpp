#include "formats/pickle/read.hpp"

#include <charconv>
#include <unordered_map>
#include <utility>

#include "formats/limits.hpp"
#include "formats/pickle/opcodes.hpp"

namespace gpudiff::pickle {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

/// Python numbers its memo from zero without gaps; any other numbering goes to a hash table.
class memo {
 public:
  [[nodiscard]] uint64_t size() const { return dense_.size() + sparse_.size(); }

  void put(uint64_t slot, item content) {
    if (slot == dense_.size() && sparse_.empty()) return dense_.push_back(content);
    (slot < dense_.size() ? dense_[slot] : sparse_[slot]) = content;
  }

  [[nodiscard]] item get(uint64_t slot) const {
    if (slot < dense_.size()) return dense_[slot];
    auto const found = sparse_.find(slot);
    if (found == sparse_.end()) fail(errc::corrupt_file, "the pickle reads memo slot {}, which was never set", slot);
    return found->second;
  }

 private:
  std::deque<item> dense_;
  std::unordered_map<uint64_t, item> sparse_;
};

item integer(std::int64_t number) { return {kind::integer, number}; }

/// Little-endian two's complement of any length.
item long_integer(std::string_view bytes) {
  if (bytes.size() > 8) return {kind::big_integer};
  std::int64_t number = !bytes.empty() && static_cast<uint8_t>(bytes.back()) >= 0x80 ? -1 : 0;
  if (!bytes.empty()) std::memcpy(&number, bytes.data(), bytes.size());
  return integer(number);
}

/// Python 2 wrote integers of 33 to 64 bits as text, in any protocol.
item text_integer(std::string const& line) {
  std::int64_t number = 0;
  if (std::from_chars(line.data(), line.data() + line.size(), number).ec != std::errc{}) return {kind::big_integer};
  return {line == "00" || line == "01" ? kind::boolean : kind::integer, number};
}

class machine {
 public:
  machine(byte_cursor& input, heap& objects, std::vector<item>* references)
      : input_{input}, objects_{objects}, references_{references} {}

  item run() {
    for (;;) {
      auto const op = input_.take_number<opcode>();
      if (op == opcode::stop) return pop();
      if (!push_scalar(op) && !make_container(op) && !make_object(op) && !manage_stack(op)) {
        fail(errc::corrupt_file, "unknown pickle opcode 0x{:02x} at offset {}; only protocols 2 to 5 can be read",
             static_cast<unsigned>(op), input_.position() - 1);
      }
      if (stack_.size() + marks_.size() + memo_.size() > limits::pickle_objects) {
        fail(errc::unsupported, "the pickle has more than the limit of {} objects",
             with_commas(limits::pickle_objects));
      }
    }
  }

 private:
  bool push_scalar(opcode op) {
    switch (op) {
      case opcode::none: return push({});
      case opcode::newtrue: return push({kind::boolean, 1});
      case opcode::newfalse: return push({kind::boolean, 0});
      case opcode::binint: return push(integer(input_.take_number<std::int32_t>()));
      case opcode::binint1: return push(integer(input_.take_number<uint8_t>()));
      case opcode::binint2: return push(integer(input_.take_number<uint16_t>()));
      case opcode::long1: return push(long_integer(counted_bytes<uint8_t>()));
      case opcode::long4: return push(long_integer(counted_bytes<uint32_t>()));
      case opcode::text_int:
      case opcode::text_long: return push(text_integer(input_.take_line()));
      case opcode::binfloat: return push({kind::real, input_.take_number<std::int64_t>(true)});
      case opcode::short_binstring:
      case opcode::short_binunicode: return push(objects_.make_text(kind::text, counted_bytes<uint8_t>()));
      case opcode::binstring:
      case opcode::binunicode: return push(objects_.make_text(kind::text, counted_bytes<uint32_t>()));
      case opcode::binunicode8: return push(objects_.make_text(kind::text, counted_bytes<uint64_t>()));
      case opcode::short_binbytes: return push(objects_.make_text(kind::bytes, counted_bytes<uint8_t>()));
      case opcode::binbytes: return push(long_bytes(input_.take_number<uint32_t>()));
      case opcode::binbytes8:
      case opcode::bytearray8: return push(long_bytes(input_.take_number<uint64_t>()));
      default: return false;
    }
  }

  bool make_container(opcode op) {
    switch (op) {
      case opcode::empty_tuple: return push_node(kind::tuple, {});
      case opcode::tuple1: return push_node(kind::tuple, pop_some(1));
      case opcode::tuple2: return push_node(kind::tuple, pop_some(2));
      case opcode::tuple3: return push_node(kind::tuple, pop_some(3));
      case opcode::tuple: return push_node(kind::tuple, pop_to_mark());
      case opcode::empty_list: return push_node(kind::list, {});
      case opcode::list: return push_node(kind::list, pop_to_mark());
      case opcode::empty_set: return push_node(kind::set, {});
      case opcode::frozenset: return push_node(kind::set, pop_to_mark());
      case opcode::empty_dict: return push_node(kind::dict, {});
      case opcode::dict: return push_node(kind::dict, in_pairs(pop_to_mark()));
      case opcode::append: return extend(kind::list, pop_some(1));
      case opcode::appends: return extend(kind::list, pop_to_mark());
      case opcode::additems: return extend(kind::set, pop_to_mark());
      case opcode::setitem: return extend(kind::dict, pop_some(2));
      case opcode::setitems: return extend(kind::dict, in_pairs(pop_to_mark()));
      default: return false;
    }
  }

  bool make_object(opcode op) {
    switch (op) {
      case opcode::global: return push(read_global());
      case opcode::stack_global: {
        std::vector<item> const parts = pop_some(2);
        if (parts[0].type != kind::text || parts[1].type != kind::text)
          fail(errc::corrupt_file, "the pickle names a global with something other than text");
        return push(global(objects_.text(parts[0]), objects_.text(parts[1])));
      }
      case opcode::newobj_ex: pop(); [[fallthrough]];
      case opcode::newobj:
      case opcode::reduce: return push_call(pop_some(2));
      case opcode::inst: return push_call({read_global(), objects_.make_node(kind::tuple, pop_to_mark())});
      case opcode::obj: {
        std::vector<item> const parts = pop_to_mark();
        if (parts.empty()) underflow();
        return push_call({parts[0], objects_.make_node(kind::tuple, {parts.begin() + 1, parts.end()})});
      }
      case opcode::build: {
        item const state = pop();
        if (top().type == kind::call) slot_of(top(), node::state) = state;
        return true;
      }
      case opcode::binpersid: return push_reference(pop());
      default: return false;
    }
  }

  bool manage_stack(opcode op) {
    switch (op) {
      case opcode::proto:
        if (auto const protocol = input_.take_number<uint8_t>(); protocol > 5)
          fail(errc::unsupported, "pickle protocol {} is unknown", protocol);
        break;
      case opcode::frame: input_.take(8); break;
      case opcode::mark: marks_.push_back(stack_.size()); break;
      case opcode::pop_mark: pop_to_mark(); break;
      case opcode::pop:
        if (!marks_.empty() && marks_.back() == stack_.size()) {
          marks_.pop_back();
        } else {
          pop();
        }
        break;
      case opcode::dup: push(top()); break;
      case opcode::binput: memo_.put(input_.take_number<uint8_t>(), top()); break;
      case opcode::long_binput: memo_.put(input_.take_number<uint32_t>(), top()); break;
      case opcode::memoize: memo_.put(memo_.size(), top()); break;
      case opcode::binget: push(memo_.get(input_.take_number<uint8_t>())); break;
      case opcode::long_binget: push(memo_.get(input_.take_number<uint32_t>())); break;
      default: return false;
    }
    return true;
  }

  template <typename Length>
  std::string_view counted_bytes() {
    return input_.take(input_.take_number<Length>());
  }

  /// Only an array's are this long.
  item long_bytes(std::uint64_t length) {
    if (length < (1 << 16) || !input_.can_skip_cheaply()) return objects_.make_text(kind::bytes, input_.take(length));
    return objects_.make_stored_bytes({input_.skip(length), length});
  }

  item read_global() {
    std::string const module = input_.take_line();
    return global(module, input_.take_line());
  }

  /// Protocol 2 uses Python 2's names. They are listed as written, and compared as Python 3's.
  item global(std::string_view module, std::string_view name) {
    constexpr std::size_t longest = 1000;
    if (module.size() + name.size() > longest)
      fail(errc::corrupt_file, "the pickle names a global of over {} bytes", longest);
    objects_.globals.insert(formatted("{}.{}", module, name));
    return objects_.make_text(kind::global, formatted("{}.{}", module == "__builtin__" ? "builtins" : module, name));
  }

  bool push_call(std::vector<item> function_and_arguments) {
    push_node(kind::call, std::move(function_and_arguments));
    // Python 2 gave an OrderedDict its content as a list of pairs.
    if (item const content = objects_.argument(top(), 0);
        objects_.function_of(top()) == "collections.OrderedDict" && content.type == kind::list) {
      for (item const pair : std::exchange(objects_.items_for_change(content), {}))
        extend(kind::dict, {objects_.at(pair, 0), objects_.at(pair, 1)});
    }
    return true;
  }

  /// In the legacy format, ("module", class, file, source) stands for that class.
  bool push_reference(item id) {
    if (objects_.text(objects_.at(id, 0)) == "module") return push(objects_.at(id, 1));
    if (references_ != nullptr) references_->push_back(id);
    return push_node(kind::persistent, {id});
  }

  item& slot_of(item call, std::size_t slot) {
    std::vector<item>& slots = objects_.items_for_change(call);
    if (slots.size() <= slot) slots.resize(slot + 1);
    return slots[slot];
  }

  bool extend(kind type, std::vector<item> const& more) {
    item target = top();
    if (target.type == kind::call) {
      std::size_t const slot = type == kind::dict ? node::added_pairs : node::added_items;
      if (!slot_of(target, slot).is_container()) slot_of(target, slot) = objects_.make_node(type, {});
      target = slot_of(target, slot);
    } else if (target.type != type) {
      fail(errc::corrupt_file, "the pickle adds items to something that cannot take them, at offset {}",
           input_.position());
    }
    std::vector<item>& items = objects_.items_for_change(target);
    items.insert(items.end(), more.begin(), more.end());
    return true;
  }

  static std::vector<item> in_pairs(std::vector<item> items) {
    if (items.size() % 2 != 0) fail(errc::corrupt_file, "the pickle has a key without a value");
    return items;
  }

  [[noreturn]] void underflow() const {
    fail(errc::corrupt_file, "the pickle's stack underflows at offset {}", input_.position());
  }
  [[nodiscard]] std::size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  bool push(item content) {
    stack_.push_back(content);
    return true;
  }
  bool push_node(kind type, std::vector<item> items) { return push(objects_.make_node(type, std::move(items))); }

  [[nodiscard]] item top() const {
    if (available() == 0) underflow();
    return stack_.back();
  }

  item pop() {
    item const last = top();
    stack_.pop_back();
    return last;
  }

  std::vector<item> pop_some(std::size_t count) {
    if (count > available()) underflow();
    std::vector<item> taken(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return taken;
  }

  std::vector<item> pop_to_mark() {
    if (marks_.empty()) underflow();
    std::vector<item> taken = pop_some(available());
    marks_.pop_back();
    return taken;
  }

  byte_cursor& input_;
  heap& objects_;
  std::vector<item>* references_;
  std::vector<item> stack_;
  std::vector<std::size_t> marks_;
  memo memo_;
};

}  // namespace

item read(byte_cursor& input, heap& objects, std::vector<item>* references) {
  return machine{input, objects, references}.run();
}

}  // namespace gpudiff::pickle
