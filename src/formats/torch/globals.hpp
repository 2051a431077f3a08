#pragma once

#include <string>

#include "formats/checkpoint.hpp"
#include "formats/pickle/heap.hpp"

namespace gpudiff::torch {

/// Lists what a pickle names beyond torch's own, and warns of those that could run code when Python loads it.
void note_foreign_globals(pickle::heap const& objects, std::string const& path, checkpoint& index);

}  // namespace gpudiff::torch
