#pragma once

#include "models/pairing.hpp"

namespace gpudiff {

/// For inputs with no name in common. If one prefix puts every name of one among the names of the other, which holds
/// more, they are paired so. If several do, it only adds a warning.
void pair_component(pairing& result, checkpoint const& a, checkpoint const& b);

}  // namespace gpudiff
