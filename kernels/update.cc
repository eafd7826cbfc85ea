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

// Whether one loop can go on from the rows of an update to those of the next, and so prefetch them.
bool RunsOn(const Update& update, const Update& next) {
  return update.target.data == next.target.data && update.rule.kind == next.rule.kind &&
         update.rule.kind != UpdateRule::Kind::kExpression &&
         update.rule.repeats == next.rule.repeats && update.rule.parameters == next.rule.parameters;
}

// One thread's rows of all the updates. It takes a run of whole stripes. So each row keeps its
// order, and each counter, and nearly each cache line of them, has one writer.
class Share {
 public:
  void Collect(std::span<const Update> updates, size_t task, size_t tasks) {
    for (const Update& update : updates) {
      const size_t begin = rows_.size();
      Append(update, task, tasks);
      if (rows_.size() == begin) continue;
      const bool combines = update.rule.combines();
      if (combines) repeats_.Build<LocalRow>(rows_, begin);
      for (auto at = static_cast<Position>(begin); at < rows_.size(); ++at) {
        if (!combines || !repeats_.IsRepeat(at)) firsts_.push_back(at);
      }
      if (runs_.empty() || !RunsOn(*runs_.back().update, update)) runs_.push_back({&update});
      runs_.back().end = firsts_.size();
    }
  }

  void Apply() const {
    for (size_t begin = 0; const Run& run : runs_) {
      Update own = *run.update;
      own.rows = rows_;
      own.values = values_;
      const auto firsts = std::span(firsts_).subspan(begin, run.end - begin);
      begin = run.end;
      if (own.rule.kind == UpdateRule::Kind::kExpression) {
        UpdateByExpression(own, repeats_, firsts);
      } else {
        HWY_DYNAMIC_DISPATCH(UpdateShare)(own, repeats_, firsts);
      }
    }
  }

 private:
  struct Run {
    const Update* update;
    size_t end = 0;  // In `firsts_`.
  };

  void Append(const Update& update, size_t task, size_t tasks) {
    constexpr size_t kBlock = 1024;
    for (size_t first = 0; first < update.rows.size(); first += kBlock) {
      const size_t end = std::min(first + kBlock, update.rows.size());
      size_t kept = rows_.size();
      rows_.resize(kept + end - first);
      values_.resize(rows_.size());
      // Each row is written, and kept only if it is this task's, as a branch could not be foreseen.
      for (size_t at = first; at < end; ++at) {
        rows_[kept] = update.rows[at];
        values_[kept] = update.values[at];
        kept +=
            RowVersions::StripeOf(update.rows[at]) * tasks / RowVersions::kStripes == task ? 1 : 0;
      }
      rows_.resize(kept);
      values_.resize(kept);
    }
  }

  std::vector<LocalRow> rows_;
  std::vector<const std::byte*> values_;
  RepeatIndex repeats_;
  std::vector<Position> firsts_;  // The positions that are not combined into an earlier one.
  std::vector<Run> runs_;
};

}  // namespace

void ApplyUpdates(std::span<const Update> updates, ThreadPool& pool) {
  size_t bytes = 0;
  for (const Update& update : updates) {
    bytes += update.rows.size() * update.target.row_bytes();
    for (const RowArray& state : update.state) bytes += update.rows.size() * state.row_bytes();
  }
  const auto tasks = static_cast<int>(std::clamp<size_t>(bytes / kMinTaskBytes, 1, pool.threads()));
  // All the memory is taken before any row changes.
  std::vector<Share> shares(tasks);
  pool.Run(tasks, [&](int task) {
    Share share;  // Its neighbours in the vector would share its cache lines.
    share.Collect(updates, task, tasks);
    shares[task] = std::move(share);
  });
  pool.Run(tasks, [&](int task) { shares[task].Apply(); });
}

}  // namespace rowfleet
#endif
