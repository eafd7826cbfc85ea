#include "rowfleet/hash_keys.h"

#include <span>

#include "base/checksum.h"

namespace rowfleet {

KeyHasher::KeyHasher(std::string_view key_namespace)
    : seed_(Checksum(std::as_bytes(std::span(key_namespace)))) {}

int64_t KeyHasher::operator()(std::string_view text) const {
  return static_cast<int64_t>(Checksum(std::as_bytes(std::span(text)), seed_));
}

}  // namespace rowfleet
