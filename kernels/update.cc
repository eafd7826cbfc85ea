// Highway compiles these loops once for each instruction set and picks one at run time. The
// compiler vectorises the scalar formulas, so no set has arithmetic of its own.
#include "kernels/update.h"

#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/expression/run.h"
#include "kernels/repeat_index.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/update.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/highway.h>

#include "kernels/copy_row-inl.h"
#include "kernels/optimizer_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {

// Each kernel changes one row, given its position in the update.

template <typename T>
struct AssignKernel {
  static HWY_INLINE void Run(const Update& update, const RepeatIndex& /*repeats*/, Position at,
                             std::byte* HWY_RESTRICT row) {
    const std::byte* HWY_RESTRICT value = update.values[at];
    const size_t elements = update.target.row_elements;
    if constexpr (kIsFloating<T> || std::is_same_v<T, bool>) {
      // Not a plain copy, because NaN and true are each stored in one form.
      for (size_t i = 0; i < elements; ++i) StoreElement<T>(LoadElement<T>(value, i), row, i);
    } else {
      CopyRow(value, elements * sizeof(T), row);
    }
  }
};

template <typename T, typename Op>
struct ReduceKernel {
  static HWY_INLINE void Run(const Update& update, const RepeatIndex& /*repeats*/, Position at,
                             std::byte* HWY_RESTRICT row) {
    const std::byte* HWY_RESTRICT value = update.values[at];
    const size_t elements = update.target.row_elements;
    for (size_t i = 0; i < elements; ++i) {
      StoreElement<T>(Op::Apply(LoadElement<T>(row, i), LoadElement<T>(value, i)), row, i);
    }
  }
};

template <typename Kernel>
void ForEachRow(const Update& update, const RepeatIndex& repeats, std::span<const Position> share) {
  const size_t row_bytes = update.target.row_bytes();
  for (size_t i = 0; i < share.size(); ++i) {
    PrefetchAhead(update, share, i);
    const LocalRow row = update.rows[share[i]];
    update.versions->BeginWrite(row);
    Kernel::Run(update, repeats, share[i], update.target.data + Raw(row) * row_bytes);
    update.versions->EndWrite(row);
  }
}

template <typename T>
void Optimize(const Update& update, const RepeatIndex& repeats, std::span<const Position> share) {
  VisitFormula<Wide<T>>(update.rule.kind, update.rule.parameters,
                        []<typename Formula>(std::type_identity<Formula>) {
                          return &ForEachRow<OptimizerKernel<T, Formula>>;
                        })(update, repeats, share);
}

template <typename T>
void UpdateTyped(const Update& update, const RepeatIndex& repeats,
                 std::span<const Position> share) {
  switch (update.rule.kind) {
    case UpdateRule::Kind::kAssign:
      return ForEachRow<AssignKernel<T>>(update, repeats, share);
    case UpdateRule::Kind::kAdd:
      return ForEachRow<ReduceKernel<T, AddOp>>(update, repeats, share);
    case UpdateRule::Kind::kMin:
      return ForEachRow<ReduceKernel<T, MinOp>>(update, repeats, share);
    case UpdateRule::Kind::kMax:
      return ForEachRow<ReduceKernel<T, MaxOp>>(update, repeats, share);
    default:
      if constexpr (kIsFloating<T>) Optimize<T>(update, repeats, share);
  }
}

void UpdateShare(const Update& update, const RepeatIndex& repeats,
                 std::span<const Position> share) {
  VisitDType(update.target.dtype, []<typename T>(std::type_identity<T>) {
    return &UpdateTyped<T>;
  })(update, repeats, share);
}

}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rowfleet {

HWY_EXPORT(UpdateShare);

void ApplyUpdate(const Update& update, ThreadPool& pool) {
  // Waking a thread for less costs more than it saves.
  constexpr size_t kMinTaskBytes = 512 << 10;
  size_t row_bytes = update.target.row_bytes();
  for (const RowArray& state : update.state) row_bytes += state.row_bytes();
  const size_t tasks =
      std::clamp<size_t>(update.rows.size() * row_bytes / kMinTaskBytes, 1, pool.threads());

  RepeatIndex repeats;
  const bool combines = update.rule.combines();
  if (combines) repeats.Build(update.rows);

  // A task takes whole stripes, so each counter has one writer and each row keeps its order.
  std::vector<std::vector<Position>> shares(tasks);
  for (std::vector<Position>& share : shares) share.reserve(update.rows.size() / tasks);
  for (Position at = 0; at < update.rows.size(); ++at) {
    if (combines && repeats.IsRepeat(at)) continue;
    shares[RowVersions::StripeOf(update.rows[at]) * tasks / RowVersions::kStripes].push_back(at);
  }
  pool.Run(static_cast<int>(tasks), [&](int task) {
    if (update.rule.kind == UpdateRule::Kind::kExpression) {
      UpdateByExpression(update, repeats, shares[task]);
    } else {
      HWY_DYNAMIC_DISPATCH(UpdateShare)(update, repeats, shares[task]);
    }
  });
}

}  // namespace rowfleet
#endif
