// What each plain handler does to one element, written once for every instruction set and the GPU.
//
// The results are exact about their bits: only + - * / and sqrt, each rounded by itself (the build
// forbids contraction), integers that wrap, and NaNs in one form.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "rowfleet/half.h"

#ifdef __CUDACC__
#define RF_INLINE __host__ __device__ __forceinline__
#define RF_OUTLINE __host__ __device__ __noinline__
#else
#define RF_INLINE inline __attribute__((always_inline))
#define RF_OUTLINE __attribute__((noinline))
#endif

// Put this before a loop of at most 16 iterations.
#if defined(__CUDA_ARCH__)
#define RF_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define RF_UNROLL
#else
#define RF_UNROLL _Pragma("GCC unroll 16")
#endif

namespace rowfleet {

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <typename T>
inline constexpr bool kIsFloating = kIsHalf<T> || std::is_floating_point_v<T>;

// The type in which T's arithmetic is done.
template <typename T>
using Wide =
    std::conditional_t<kIsHalf<T>, float, std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;

// The type in which expressions, pooling and dense reductions work on T.
template <typename T>
using Exact = std::conditional_t<kIsFloating<T>, Wide<T>, int64_t>;

// `value` as T stores it.
template <typename T>
RF_INLINE T Narrow(Wide<T> value) {
  if constexpr (std::is_floating_point_v<T>) {
    value = std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
  }
  return static_cast<T>(value);
}

// Element `i` of an array that need not be aligned. Any byte but 0 is a true bool.
template <typename T>
RF_INLINE Wide<T> LoadElement(const std::byte* array, size_t i) {
  if constexpr (std::is_same_v<T, bool>) {
    return array[i] != std::byte{0} ? 1 : 0;
  } else {
    T element;
    std::memcpy(&element, array + i * sizeof(T), sizeof(T));
    return static_cast<Wide<T>>(element);
  }
}

template <typename T>
RF_INLINE void StoreElement(Wide<T> value, std::byte* array, size_t i) {
  const T element = Narrow<T>(value);
  std::memcpy(array + i * sizeof(T), &element, sizeof(T));
}

struct AddOp {
  template <typename W>
  static RF_INLINE W Apply(W row, W value) {
    if constexpr (std::is_integral_v<W>) {
      using Unsigned = std::make_unsigned_t<W>;
      return static_cast<W>(static_cast<Unsigned>(row) + static_cast<Unsigned>(value));
    } else {
      return row + value;
    }
  }
};

// A NaN on either side wins, as in NumPy and PyTorch.
struct MinOp {
  template <typename W>
  static RF_INLINE W Apply(W row, W value) {
    const W least = value < row ? value : row;
    return std::isnan(value) ? value : least;
  }
};

struct MaxOp {
  template <typename W>
  static RF_INLINE W Apply(W row, W value) {
    const W greatest = value > row ? value : row;
    return std::isnan(value) ? value : greatest;
  }
};

}  // namespace rowfleet
