#include "base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rowfleet {

uint64_t Checksum(std::span<const std::byte> bytes, uint64_t so_far) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), so_far);
}

}  // namespace rowfleet
