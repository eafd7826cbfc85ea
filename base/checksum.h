#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace rowfleet {

// Returns the XXH3 hash of `bytes`. To hash several buffers, pass each result as the next `so_far`.
uint64_t Checksum(std::span<const std::byte> bytes, uint64_t so_far = 0);

// XXH3 of a stream, as `xxhsum -H3` gives it.
class StreamChecksum {
 public:
  StreamChecksum();
  ~StreamChecksum();

  void Add(std::span<const std::byte> bytes);
  std::string Hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rowfleet
