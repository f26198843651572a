#pragma once

#include <cstdint>
#include <vector>

#include "quantize/offsets.h"

namespace pgdisk {

// The offsets' positions, in an order in which each point is near the few before it.
std::vector<uint32_t> chain_order(const Offsets& offsets);

}  // namespace pgdisk
