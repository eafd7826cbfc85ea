// Random numbers as pure functions of a counter, the same to the bit on every machine.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/portable_math.h"

namespace rowfleet {

// Output number `counter` of the SplitMix64 generator that starts at `key`.
inline uint64_t RandomBits(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

// In [0, limit), for a positive limit.
inline int64_t RandomBelow(uint64_t bits, int64_t limit) {
  return static_cast<int64_t>(static_cast<__uint128_t>(bits) * static_cast<uint64_t>(limit) >> 64);
}

// In [0, 1).
inline double ToUnitInterval(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
}

// The Box-Muller transform. Half a turn of the sine has the distribution of a whole one.
inline double ToStandardNormal(uint64_t radius_bits, uint64_t angle_bits) {
  const double radius = std::sqrt(-2 * LogOfNormal(1 - ToUnitInterval(radius_bits)));
  return radius * PortableSin((ToUnitInterval(angle_bits) - 0.5) * std::numbers::pi);
}

}  // namespace rowfleet
