#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace rowfleet {

// XXH3. To sum several runs of bytes, give each the sum so far.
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
