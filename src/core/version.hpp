#pragma once

#include "gpudiff/gpudiff.hpp"  // Declares version(), which is part of the public API.
