// Prints the name and sizes of each tensor of some built-in components. Usage: gpudiff_shapes COMPONENT...
#include <iostream>
#include <span>

#include "catalog/catalog.hpp"

int main(int argc, char** argv) {
  auto const tables = gpudiff::builtin_catalog();
  for (char const* name : std::span{argv + 1, argv + argc}) {
    gpudiff::component const* const found = tables->find(name);
    if (found == nullptr) {
      std::cerr << "there is no component " << name << '\n';
      return 2;
    }
    for (gpudiff::table_key const& key : found->keys) {
      std::cout << found->prefix << key.name;
      for (std::int64_t const size : key.dims) std::cout << ' ' << size;
      std::cout << '\n';
    }
  }
  return 0;
}
