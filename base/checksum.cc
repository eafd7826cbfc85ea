#include "base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "absl/strings/str_cat.h"

namespace rowfleet {

uint64_t Checksum(std::span<const std::byte> bytes, uint64_t so_far) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), so_far);
}

struct StreamChecksum::State {
  XXH3_state_t hash;
};

StreamChecksum::StreamChecksum() : state_(std::make_unique<State>()) {
  XXH3_64bits_reset(&state_->hash);
}

StreamChecksum::~StreamChecksum() = default;

void StreamChecksum::Add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

std::string StreamChecksum::Hex() const {
  return absl::StrCat(absl::Hex(XXH3_64bits_digest(&state_->hash), absl::kZeroPad16));
}

}  // namespace rowfleet
