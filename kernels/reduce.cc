#include "kernels/reduce.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/float_mode.h"
#include "kernels/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {

template <typename T, ReduceOp kOp>
void CombineBlock(const std::byte* HWY_RESTRICT input, double weight, size_t count,
                  Exact<T>* HWY_RESTRICT totals) {
  for (size_t i = 0; i < count; ++i) {
    totals[i] = Combine(kOp, totals[i], Weigh<Exact<T>>(LoadElement<T>(input, i), weight));
  }
}

template <typename T>
void ReduceTyped(const Reduction& reduction, size_t begin, size_t end) {
  using W = Exact<T>;
  const auto combine = reduction.op == ReduceOp::kSum   ? CombineBlock<T, ReduceOp::kSum>
                       : reduction.op == ReduceOp::kMin ? CombineBlock<T, ReduceOp::kMin>
                                                        : CombineBlock<T, ReduceOp::kMax>;
  const auto divisor = static_cast<W>(reduction.divisor);
  // Small blocks, fetched ahead, keep every input's memory busy at once.
  constexpr size_t kBlockBytes = 512;
  constexpr size_t kAheadBytes = 2048;
  const auto prefetch = [end](const std::byte* array, size_t first) {
    const size_t ahead = first * sizeof(T) + kAheadBytes;
    if (ahead + kBlockBytes <= end * sizeof(T)) PrefetchRow(array + ahead, kBlockBytes);
  };
  std::array<W, kBlockBytes / sizeof(T)> totals;
  for (size_t first = begin; first < end; first += totals.size()) {
    const size_t count = std::min(totals.size(), end - first);
    prefetch(reduction.out, first);
    for (size_t n = 0; n < reduction.inputs.size(); ++n) {
      prefetch(reduction.inputs[n], first);
      const std::byte* input = reduction.inputs[n] + first * sizeof(T);
      const double weight = reduction.weights.empty() ? 1 : reduction.weights[n];
      if (n > 0) {
        combine(input, weight, count, totals.data());
        continue;
      }
      for (size_t i = 0; i < count; ++i) totals[i] = Weigh<W>(LoadElement<T>(input, i), weight);
    }
    if (divisor != 1) {
      for (size_t i = 0; i < count; ++i) totals[i] /= divisor;
    }
    std::byte* out = reduction.out + first * sizeof(T);
    for (size_t i = 0; i < count; ++i) StoreElement<T>(static_cast<Wide<T>>(totals[i]), out, i);
  }
}

template <typename T>
void AddWeightedTyped(const std::byte* HWY_RESTRICT row, size_t elements, float weight,
                      std::byte* HWY_RESTRICT sums) {
  if constexpr (kIsFloating<T>) {
    using W = Exact<T>;
    for (size_t i = 0; i < elements; ++i) {
      StoreElement<W>(LoadElement<W>(sums, i) + Weigh<W>(LoadElement<T>(row, i), weight), sums, i);
    }
  }
}

template <typename From, typename To>
void ConvertTyped(const std::byte* HWY_RESTRICT from, size_t elements, std::byte* HWY_RESTRICT to) {
  for (size_t i = 0; i < elements; ++i) {
    StoreElement<To>(static_cast<Wide<To>>(LoadElement<From>(from, i)), to, i);
  }
}

void ReduceRange(const Reduction& reduction, size_t begin, size_t end) {
  VisitDType(reduction.dtype, []<typename T>(std::type_identity<T>) {
    return &ReduceTyped<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;
  })(reduction, begin, end);
}

void AddWeightedRow(const std::byte* row, DType dtype, size_t elements, float weight,
                    std::byte* sums) {
  VisitDType(dtype, []<typename T>(std::type_identity<T>) { return &AddWeightedTyped<T>; })(
      row, elements, weight, sums);
}

void ConvertElements(const std::byte* from, DType from_dtype, size_t elements, std::byte* to,
                     DType to_dtype) {
  const bool widens = to_dtype == ExactDType(from_dtype);
  VisitDType(widens ? from_dtype : to_dtype, [widens]<typename T>(std::type_identity<T>) {
    return widens ? &ConvertTyped<T, Exact<T>> : &ConvertTyped<Exact<T>, T>;
  })(from, elements, to);
}

template <typename From, typename To>
void DivideTyped(const std::byte* HWY_RESTRICT from, size_t elements, double divisor,
                 std::byte* HWY_RESTRICT to) {
  if constexpr (kIsFloating<To>) {
    const auto by = static_cast<Wide<To>>(divisor);
    for (size_t i = 0; i < elements; ++i) StoreElement<To>(LoadElement<From>(from, i) / by, to, i);
  }
}

void DivideElements(const std::byte* from, DType from_dtype, size_t elements, double divisor,
                    std::byte* to, DType to_dtype) {
  VisitDType(to_dtype, [narrows = from_dtype != to_dtype]<typename T>(std::type_identity<T>) {
    return narrows ? &DivideTyped<Wide<T>, T> : &DivideTyped<T, T>;
  })(from, elements, divisor, to);
}

void StreamBytes(const std::byte* HWY_RESTRICT from, size_t bytes, std::byte* HWY_RESTRICT to) {
  const hwy::HWY_NAMESPACE::ScalableTag<uint8_t> tag;
  const size_t lanes = Lanes(tag);
  size_t at = std::min(bytes, -reinterpret_cast<uintptr_t>(to) % std::max<size_t>(lanes, 64));
  std::memcpy(to, from, at);
  for (; at + lanes <= bytes; at += lanes) {
    Stream(LoadU(tag, reinterpret_cast<const uint8_t*>(from + at)), tag,
           reinterpret_cast<uint8_t*>(to + at));
  }
  std::memcpy(to + at, from + at, bytes - at);
  hwy::FlushStream();
}

}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rowfleet {

HWY_EXPORT(ReduceRange);
HWY_EXPORT(AddWeightedRow);
HWY_EXPORT(ConvertElements);
HWY_EXPORT(DivideElements);
HWY_EXPORT(StreamBytes);

void Reduce(const Reduction& reduction, ThreadPool& pool) {
  constexpr size_t kTaskElements = 1 << 17;
  pool.Run(static_cast<int>((reduction.elements + kTaskElements - 1) / kTaskElements),
           [&](int task) {
             const size_t begin = task * kTaskElements;
             const size_t end = std::min(begin + kTaskElements, reduction.elements);
             HWY_DYNAMIC_DISPATCH(ReduceRange)(reduction, begin, end);
           });
}

void AddWeighted(const std::byte* row, DType dtype, size_t elements, float weight,
                 std::byte* sums) {
  const DefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(AddWeightedRow)(row, dtype, elements, weight, sums);
}

void Convert(const std::byte* from, DType from_dtype, size_t elements, std::byte* to,
             DType to_dtype) {
  const DefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(ConvertElements)(from, from_dtype, elements, to, to_dtype);
}

void Divide(const std::byte* from, DType from_dtype, size_t elements, double divisor, std::byte* to,
            DType to_dtype) {
  const DefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(DivideElements)(from, from_dtype, elements, divisor, to, to_dtype);
}

void CopyPastCache(const std::byte* from, size_t bytes, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(StreamBytes)(from, bytes, to);
}

}  // namespace rowfleet
#endif
