#include "kernels/expression/run.h"

#include <algorithm>
#include <bitset>

#include "base/float_mode.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/expression/run.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/highway.h>

#include "kernels/expression/machine-inl.h"
#include "kernels/share-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {

template <typename T>
HWY_INLINE void LoadRun(const std::byte* HWY_RESTRICT array, size_t first, size_t count,
                        Exact<T>* HWY_RESTRICT block) {
  for (size_t i = 0; i < count; ++i) block[i] = LoadElement<T>(array, first + i);
}

template <typename T>
HWY_INLINE void StoreRun(const Exact<T>* HWY_RESTRICT block, size_t first, size_t count,
                         std::byte* HWY_RESTRICT array) {
  for (size_t i = 0; i < count; ++i)
    StoreElement<T>(static_cast<Wide<T>>(block[i]), array, first + i);
}

template <typename T>
class ExpressionUpdater {
 public:
  using W = Exact<T>;
  static constexpr size_t kBlock = Machine<W>::kBlock;

  ExpressionUpdater(const Update& update, const RepeatIndex& repeats)
      : update_(update),
        repeats_(repeats),
        program_(update.rule.expression->program),
        machine_(program_),
        width_(update.target.row_elements) {}

  void Run(std::span<const Position> share) const {
    if (2 * width_ > kBlock) return RunWide(share);
    for (size_t i = 0; i < share.size();) i = RunNarrow(share, i);
  }

 private:
  // Elements [first, first + count) of the row at `at`, which lie in the blocks from `lane` on.
  struct Piece {
    Position at;
    size_t first;
    size_t count;
    size_t lane;
  };

  void RunWide(std::span<const Position> share) const {
    for (size_t i = 0; i < share.size(); ++i) {
      PrefetchAhead(update_, share, i);
      update_.versions->BeginWrite(update_.rows[share[i]]);
      for (size_t first = 0; first < width_; first += kBlock) {
        const Piece piece{share[i], first, std::min(kBlock, width_ - first), 0};
        Load(piece);
        machine_.Run(piece.count);
        Store(piece);
      }
      update_.versions->EndWrite(update_.rows[share[i]]);
    }
  }

  // Runs one block of rows from share[begin] on, and says where it ended. It ends before a row that
  // may be in it already, as that must see the earlier result.
  size_t RunNarrow(std::span<const Position> share, size_t begin) const {
    std::bitset<RowVersions::kStripes> stripes;
    const size_t limit = std::min(share.size(), begin + kBlock / width_);
    size_t end = begin;
    for (; end < limit; ++end) {
      const uint32_t stripe = RowVersions::StripeOf(update_.rows[share[end]]);
      if (stripes[stripe]) break;
      stripes[stripe] = true;
      PrefetchAhead(update_, share, end);
      Load({share[end], 0, width_, (end - begin) * width_});
    }
    machine_.Run((end - begin) * width_);
    for (size_t i = begin; i < end; ++i) {
      update_.versions->BeginWrite(update_.rows[share[i]]);
      Store({share[i], 0, width_, (i - begin) * width_});
      update_.versions->EndWrite(update_.rows[share[i]]);
    }
    return end;
  }

  std::byte* RowOf(Position at) const {
    return update_.target.data + Raw(update_.rows[at]) * width_ * sizeof(T);
  }

  HWY_NOINLINE void Load(const Piece& piece) const {
    const auto [at, first, count, lane] = piece;
    LoadRun<T>(RowOf(at), first, count, machine_.Block(Bytecode::kRow) + lane);
    LoadCombined<T>(update_, repeats_, at, first, count, machine_.Block(Bytecode::kValue) + lane);
    for (int i = 0; i < program_.states; ++i) {
      LoadRun<W>(StateOf(update_, i, at), first, count,
                 machine_.Block(Bytecode::kFirstState + i) + lane);
    }
  }

  HWY_NOINLINE void Store(const Piece& piece) const {
    const auto [at, first, count, lane] = piece;
    StoreRun<T>(machine_.Block(program_.output) + lane, first, count, RowOf(at));
    for (int i = 0; i < program_.states; ++i) {
      StoreRun<W>(machine_.Block(program_.state_outputs[i]) + lane, first, count,
                  StateOf(update_, i, at));
    }
  }

  const Update& update_;
  const RepeatIndex& repeats_;
  const Bytecode& program_;
  const Machine<W> machine_;
  const size_t width_;
};

template <typename T>
void UpdateTypedByExpression(const Update& update, const RepeatIndex& repeats,
                             std::span<const Position> share) {
  if constexpr (!std::is_same_v<T, bool>) ExpressionUpdater<T>(update, repeats).Run(share);
}

template <typename T>
void TransformTyped(const Bytecode& program, std::byte* data, size_t elements) {
  if constexpr (!std::is_same_v<T, bool>) {
    const Machine<Exact<T>> machine(program);
    for (size_t first = 0; first < elements; first += machine.kBlock) {
      const size_t count = std::min(machine.kBlock, elements - first);
      LoadRun<T>(data, first, count, machine.Block(Bytecode::kRow));
      machine.Run(count);
      StoreRun<T>(machine.Block(program.output), first, count, data);
    }
  }
}

void UpdateExpressionShare(const Update& update, const RepeatIndex& repeats,
                           std::span<const Position> share) {
  VisitDType(update.target.dtype, []<typename T>(std::type_identity<T>) {
    return &UpdateTypedByExpression<T>;
  })(update, repeats, share);
}

void TransformElements(const Bytecode& program, const RowArray& rows) {
  VisitDType(rows.dtype, []<typename T>(std::type_identity<T>) { return &TransformTyped<T>; })(
      program, rows.data, rows.rows * rows.row_elements);
}

}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rowfleet {

HWY_EXPORT(UpdateExpressionShare);
HWY_EXPORT(TransformElements);

void UpdateByExpression(const Update& update, const RepeatIndex& repeats,
                        std::span<const Position> share) {
  HWY_DYNAMIC_DISPATCH(UpdateExpressionShare)(update, repeats, share);
}

void TransformRows(const Bytecode& program, const RowArray& rows) {
  const DefaultFloatMode float_mode;
  HWY_DYNAMIC_DISPATCH(TransformElements)(program, rows);
}

}  // namespace rowfleet
#endif
