// Ids of different kinds, as types that do not mix. Global row ids are plain int64_t, because
// callers hand them over in arrays.
#pragma once

#include <cstdint>
#include <random>
#include <type_traits>

namespace rowfleet {

// A row's index within one shard.
enum class LocalRow : int64_t {};

// Never reused within a generation, so a handle cannot reach a later table of the same name.
enum class TableId : uint64_t {};

// Assigned in ascending order within a generation.
enum class ClientId : uint64_t { kNone = 0 };

// A random id for one run of a fleet, which begins when all its servers are up and empty.
enum class Generation : uint64_t { kNone = 0 };

// A random id for one run of a server. A restart gives a new one.
enum class Incarnation : uint64_t {};

// An index into the ids of one call.
using Position = uint32_t;

template <typename Id>
constexpr std::underlying_type_t<Id> Raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

// Returns a random number other than 0.
inline uint64_t RandomId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

}  // namespace rowfleet
