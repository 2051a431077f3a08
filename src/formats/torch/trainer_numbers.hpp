#pragma once

#include "formats/checkpoint.hpp"
#include "formats/pickle/heap.hpp"

namespace gpudiff::torch {

/// Fills `index.trainer_numbers` from a file's top level and the training state below it.
void note_trainer_numbers(pickle::heap const& objects, pickle::item root, checkpoint& index);

}  // namespace gpudiff::torch
