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

namespace {

// One thread's rows of an update, or of several in a row that have the effect of one.
struct Share {
  // Whether `next` can be appended. Joining small updates lets the loop prefetch across them.
  bool Takes(const Update& next) const {
    return update.rule.kind < UpdateRule::Kind::kExpression && next.rule.kind == update.rule.kind &&
           next.target.data == update.target.data;
  }

  void Index() {
    update.rows = rows;
    update.values = values;
    const bool combines = update.rule.combines();
    if (combines) repeats.Build(update.rows);
    firsts.reserve(rows.size());
    for (Position at = 0; at < rows.size(); ++at) {
      if (!combines || !repeats.IsRepeat(at)) firsts.push_back(at);
    }
  }

  void Apply() const {
    if (update.rule.kind == UpdateRule::Kind::kExpression)
      return UpdateByExpression(update, repeats, firsts);
    HWY_DYNAMIC_DISPATCH(UpdateShare)(update, repeats, firsts);
  }

  Update update;
  std::vector<LocalRow> rows = {};
  std::vector<const std::byte*> values = {};
  RepeatIndex repeats = {};
  std::vector<Position> firsts = {};
};

// A task takes a run of whole stripes. So each row keeps its order, and each counter, and nearly
// each cache line of them, has one writer.
std::vector<Share> SharesOf(std::span<const Update> updates, size_t task, size_t tasks) {
  std::vector<Share> shares;
  for (const Update& update : updates) {
    if (shares.empty() || !shares.back().Takes(update)) {
      // A share that got no rows makes way.
      if (shares.empty() || !shares.back().rows.empty()) shares.emplace_back();
      shares.back().update = update;
    }
    Share& share = shares.back();
    // Each row is written, and kept only if it is this task's, as a branch could not be foreseen.
    constexpr size_t kBlock = 1024;
    for (size_t first = 0; first < update.rows.size(); first += kBlock) {
      const size_t end = std::min(first + kBlock, update.rows.size());
      size_t kept = share.rows.size();
      share.rows.resize(kept + end - first);
      share.values.resize(kept + end - first);
      for (size_t at = first; at < end; ++at) {
        share.rows[kept] = update.rows[at];
        share.values[kept] = update.values[at];
        kept += RowVersions::StripeOf(update.rows[at]) * tasks / RowVersions::kStripes == task ? 1 : 0;
      }
      share.rows.resize(kept);
      share.values.resize(kept);
    }
  }
  for (Share& share : shares) share.Index();
  return shares;
}

}  // namespace

void ApplyUpdates(std::span<const Update> updates, ThreadPool& pool) {
  size_t bytes = 0;
  for (const Update& update : updates) {
    bytes += update.rows.size() * update.target.row_bytes();
    for (const RowArray& state : update.state) bytes += update.rows.size() * state.row_bytes();
  }
  const auto tasks = static_cast<int>(std::clamp<size_t>(bytes / kMinTaskBytes, 1, pool.threads()));
  // All the memory is taken before any row changes.
  std::vector<std::vector<Share>> shares(tasks);
  pool.Run(tasks, [&](int task) { shares[task] = SharesOf(updates, task, tasks); });
  pool.Run(tasks, [&](int task) {
    for (const Share& share : std::exchange(shares[task], {})) share.Apply();
  });
}

}  // namespace rowfleet
#endif
