#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/random.h"

namespace rowfleet {

// A seeded random number generator. Unlike the standard distributions, it gives the same results
// with every standard library. Not thread-safe.
class SeededRandom {
 public:
  // Each `stream` of a seed gives an independent sequence.
  explicit SeededRandom(uint64_t seed, uint64_t stream = 0) : key_(RandomBits(seed, stream)) {}

  // Returns a number in [0, count). `count` must be positive.
  template <typename Int>
  Int Below(Int count) {
    return static_cast<Int>(static_cast<__uint128_t>(RandomBits(key_, draws_++)) * count >> 64);
  }

  // Returns a number in [0, 1).
  double Fraction() { return ToUnitInterval(RandomBits(key_, draws_++)); }

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left)
      std::swap(items[left - 1], items[Below(left)]);
  }

  std::vector<int> Permutation(int size) {
    std::vector<int> order(size);
    std::iota(order.begin(), order.end(), 0);
    Shuffle(order);
    return order;
  }

 private:
  uint64_t key_;
  uint64_t draws_ = 0;
};

}  // namespace rowfleet
