#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rowfleet {

// XXH3. To sum several runs of bytes, give each the sum so far.
uint64_t Checksum(std::span<const std::byte> bytes, uint64_t so_far = 0);

}  // namespace rowfleet
