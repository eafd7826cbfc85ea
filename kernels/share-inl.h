// What the loops over one thread's share of an update have in common.
// Included once for each instruction set.
#if defined(ROWFLEET_KERNELS_SHARE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ROWFLEET_KERNELS_SHARE_INL_H_
#undef ROWFLEET_KERNELS_SHARE_INL_H_
#else
#define ROWFLEET_KERNELS_SHARE_INL_H_
#endif

#include <hwy/highway.h>

#include <span>

#include "kernels/arithmetic.h"
#include "kernels/repeat_index.h"
#include "kernels/update.h"

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {

// Asks for the row of share[next], with its value and its state.
HWY_INLINE void Prefetch(const Update& update, std::span<const Position> share, size_t next) {
  if (next >= share.size()) return;
  const int64_t ahead = Raw(update.rows[share[next]]);
  const size_t row_bytes = update.target.row_bytes();
  PrefetchRow(update.target.data + ahead * row_bytes, row_bytes);
  PrefetchRow(update.values[share[next]], row_bytes);
  for (const RowArray& state : update.state) {
    PrefetchRow(state.data + ahead * state.row_bytes(), state.row_bytes());
  }
}

// Keeps the prefetches a few places ahead of share[i].
HWY_INLINE void PrefetchAhead(const Update& update, std::span<const Position> share, size_t i) {
  const size_t last = i + PrefetchDistanceFor(1 + update.state.size());
  for (size_t next = i == 0 ? 0 : last; next <= last; ++next) Prefetch(update, share, next);
}

HWY_INLINE std::byte* StateOf(const Update& update, size_t array, Position at) {
  return update.state[array].data + Raw(update.rows[at]) * update.state[array].row_bytes();
}

// `count` elements, from `first` on, of the values of the id at `at`, combined in their order.
template <typename T>
HWY_INLINE void LoadCombined(const Update& update, const RepeatIndex& repeats, Position at,
                             size_t first, size_t count, Exact<T>* HWY_RESTRICT block) {
  using W = Exact<T>;
  const std::byte* value = update.values[at];
  for (size_t i = 0; i < count; ++i) block[i] = LoadElement<T>(value, first + i);
  if (!update.rule.combines()) return;
  size_t occurrences = 1;
  for (at = repeats.Next(at); at != RepeatIndex::kEnd; at = repeats.Next(at)) {
    value = update.values[at];
    for (size_t i = 0; i < count; ++i) {
      block[i] = AddOp::Apply<W>(block[i], LoadElement<T>(value, first + i));
    }
    ++occurrences;
  }
  if (kIsFloating<T> && update.rule.repeats == Repeats::kMean && occurrences > 1) {
    for (size_t i = 0; i < count; ++i) block[i] /= static_cast<W>(occurrences);
  }
}

}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
