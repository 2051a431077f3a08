#pragma once

#include <cstdint>

namespace gpudiff::pickle {

/// Those of protocols 2 to 5, named as in Python's pickletools.
enum class opcode : std::uint8_t {
  // clang-format off
  mark = '(', stop = '.', pop = '0', pop_mark = '1', dup = '2', text_int = 'I', binint = 'J',
  binint1 = 'K', text_long = 'L', binint2 = 'M', none = 'N', binpersid = 'Q', reduce = 'R',
  binstring = 'T', short_binstring = 'U', binunicode = 'X', append = 'a',
  build = 'b', global = 'c', dict = 'd', empty_dict = '}', appends = 'e', binget = 'h', inst = 'i',
  long_binget = 'j', list = 'l', empty_list = ']', obj = 'o', binput = 'q', long_binput = 'r',
  setitem = 's', tuple = 't', empty_tuple = ')', setitems = 'u', binfloat = 'G', binbytes = 'B', short_binbytes = 'C',
  proto = 0x80, newobj = 0x81, tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, newtrue = 0x88, newfalse = 0x89,
  long1 = 0x8A, long4 = 0x8B, short_binunicode = 0x8C, binunicode8 = 0x8D, binbytes8 = 0x8E, empty_set = 0x8F,
  additems = 0x90, frozenset = 0x91, newobj_ex = 0x92, stack_global = 0x93, memoize = 0x94, frame = 0x95,
  bytearray8 = 0x96,
  // clang-format on
};

}  // namespace gpudiff::pickle
