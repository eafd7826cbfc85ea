#include "collective/compression.h"

#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/reduce.h"

namespace rowfleet::collective {
namespace {

constexpr size_t kBlock = 256;

// A NaN counts as greater than any number. The bits are compared as integers so that the loop is
// vectorised.
template <typename T>
T GreatestMagnitude(const std::byte* values, size_t elements) {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  Bits greatest = 0;
  for (size_t i = 0; i < elements; ++i) {
    greatest = std::max(greatest, LoadElement<Bits>(values, i) & std::numeric_limits<Bits>::max());
  }
  return std::bit_cast<T>(greatest);
}

template <typename T, typename Half>
bool ToHalves(const std::byte* values, size_t elements, std::byte* out) {
  const T limit = std::is_same_v<Half, Float16> ? 65504 : 0x1.fep127;
  if (!(GreatestMagnitude<T>(values, elements) <= limit)) return false;
  if constexpr (std::is_same_v<T, float>) {
    Convert(values, DType::kFloat32, elements, out, rowfleet::DTypeOf<Half>());
  } else {
    for (size_t i = 0; i < elements; ++i) {
      StoreElement<Half>(static_cast<float>(LoadElement<T>(values, i)), out, i);
    }
  }
  return true;
}

template <typename T, typename Half>
void FromHalves(const std::byte* bytes, size_t elements, std::byte* out) {
  if constexpr (std::is_same_v<T, float>) {
    Convert(bytes, rowfleet::DTypeOf<Half>(), elements, out, DType::kFloat32);
  } else {
    for (size_t i = 0; i < elements; ++i) StoreElement<T>(LoadElement<Half>(bytes, i), out, i);
  }
}

template <typename T>
bool ToBlocks(const std::byte* values, size_t elements, std::byte* out) {
  for (size_t first = 0; first < elements; first += kBlock) {
    const size_t count = std::min(kBlock, elements - first);
    const std::byte* const block = values + first * sizeof(T);
    const T greatest = GreatestMagnitude<T>(block, count);
    if (!(greatest <= 0x1p127)) return false;
    const float scale =
        std::max(static_cast<float>(greatest / 127), std::numeric_limits<float>::min());
    StoreElement<float>(scale, out, 0);
    out += sizeof(float);
    for (size_t i = 0; i < count; ++i) {
      const T steps = LoadElement<T>(block, i) / scale;
      out[i] = static_cast<std::byte>(static_cast<int32_t>(steps + std::copysign(T{0.5}, steps)));
    }
    out += count;
  }
  return true;
}

template <typename T>
void FromBlocks(const std::byte* bytes, size_t elements, std::byte* out) {
  for (size_t first = 0; first < elements; first += kBlock) {
    const size_t count = std::min(kBlock, elements - first);
    const T scale = LoadElement<float>(bytes, 0);
    bytes += sizeof(float);
    for (size_t i = 0; i < count; ++i) {
      StoreElement<T>(scale * static_cast<T>(LoadElement<int8_t>(bytes, i)), out, first + i);
    }
    bytes += count;
  }
}

template <typename T>
bool CompressTyped(const std::byte* values, size_t elements, Compression compression,
                   std::byte* out) {
  if (compression == Compression::kInt8) return ToBlocks<T>(values, elements, out);
  return compression == Compression::kFloat16 ? ToHalves<T, Float16>(values, elements, out)
                                              : ToHalves<T, BFloat16>(values, elements, out);
}

template <typename T>
void DecompressTyped(const std::byte* bytes, Compression compression, size_t elements,
                     std::byte* out) {
  if (compression == Compression::kInt8) FromBlocks<T>(bytes, elements, out);
  if (compression == Compression::kFloat16) FromHalves<T, Float16>(bytes, elements, out);
  if (compression == Compression::kBFloat16) FromHalves<T, BFloat16>(bytes, elements, out);
}

}  // namespace

size_t EncodedBytes(DType dtype, Compression compression, size_t elements) {
  if (compression == Compression::kNone) return elements * SizeOf(dtype);
  if (compression != Compression::kInt8) return elements * 2;
  return elements + (elements + kBlock - 1) / kBlock * sizeof(float);
}

bool Compress(const std::byte* values, DType dtype, size_t elements, Compression compression,
              std::byte* out) {
  return (dtype == DType::kFloat32 ? CompressTyped<float>
                                   : CompressTyped<double>)(values, elements, compression, out);
}

void Decompress(const std::byte* bytes, Compression compression, size_t elements, DType dtype,
                std::byte* out) {
  (dtype == DType::kFloat32 ? DecompressTyped<float> : DecompressTyped<double>)(bytes, compression,
                                                                                elements, out);
}

}  // namespace rowfleet::collective
