// The optimizers' loops over one row. Included once for each instruction set.
#if defined(ROWFLEET_KERNELS_OPTIMIZER_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ROWFLEET_KERNELS_OPTIMIZER_KERNELS_INL_H_
#undef ROWFLEET_KERNELS_OPTIMIZER_KERNELS_INL_H_
#else
#define ROWFLEET_KERNELS_OPTIMIZER_KERNELS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "kernels/optimizers.h"
#include "kernels/share-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {

// The values of one id, combined in the order of the push, a block at a time.
template <typename T>
class Gradient {
 public:
  using W = Wide<T>;
  static constexpr size_t kBlock = 256;

  Gradient(const Update& update, const RepeatIndex& repeats, Position at)
      : update_(update), repeats_(repeats), at_(at) {}

  HWY_INLINE void Load(size_t first, size_t count, W* HWY_RESTRICT block) const {
    LoadCombined<T>(update_, repeats_, at_, first, count, block);
  }

  HWY_INLINE W MeanSquare() const {
    constexpr size_t kSums = kSquareSums;
    const size_t elements = update_.target.row_elements;
    std::array<W, kBlock> block;
    std::array<W, kSums> sums{};
    for (size_t first = 0; first < elements; first += kBlock) {
      const size_t count = std::min(kBlock, elements - first);
      Load(first, count, block.data());
      for (size_t i = count; i % kSums != 0; ++i) block[i] = 0;
      for (size_t i = 0; i < count; i += kSums) {
        for (size_t j = 0; j < kSums; ++j) sums[j] += block[i + j] * block[i + j];
      }
    }
    return MeanOfSquareSums(sums, elements);
  }

 private:
  const Update& update_;
  const RepeatIndex& repeats_;
  Position at_;
};

// Adds to the row's one number in the last state array, and returns the result.
template <typename W>
HWY_INLINE W AddToRowState(const Update& update, Position at, W amount) {
  std::byte* state = StateOf(update, update.state.size() - 1, at);
  const W total = LoadElement<W>(state, 0) + amount;
  StoreElement<W>(total, state, 0);
  return total;
}

template <typename T, typename Formula>
HWY_INLINE void StepElements(const Formula formula, const Gradient<T>& gradient, size_t elements,
                             std::byte* HWY_RESTRICT row, std::byte* HWY_RESTRICT firsts,
                             std::byte* HWY_RESTRICT seconds) {
  using W = Wide<T>;
  std::array<W, Gradient<T>::kBlock> block;
  for (size_t first = 0; first < elements; first += block.size()) {
    const size_t count = std::min(block.size(), elements - first);
    gradient.Load(first, count, block.data());
    for (size_t i = 0; i < count; ++i) {
      Weight<W> weight{LoadElement<T>(row, first + i)};
      if constexpr (Formula::kArrays > 0) weight.first = LoadElement<W>(firsts, first + i);
      if constexpr (Formula::kArrays > 1) weight.second = LoadElement<W>(seconds, first + i);
      weight = formula.Step(weight, block[i]);
      StoreElement<T>(weight.value, row, first + i);
      if constexpr (Formula::kArrays > 0) StoreElement<W>(weight.first, firsts, first + i);
      if constexpr (Formula::kArrays > 1) StoreElement<W>(weight.second, seconds, first + i);
    }
  }
}

template <typename T, typename Formula>
struct OptimizerKernel {
  using W = Wide<T>;

  static HWY_INLINE Formula ForRow(const Update& update, const Gradient<T>& gradient, Position at) {
    const OptimizerParameters& parameters = update.rule.parameters;
    if constexpr (std::is_same_v<Formula, AdamFormula<W>>) {
      return Formula(parameters, AddToRowState<W>(update, at, 1));
    } else if constexpr (std::is_same_v<Formula, RowwiseAdagradFormula<W>>) {
      return Formula(parameters, AddToRowState<W>(update, at, gradient.MeanSquare()));
    } else {
      return Formula(parameters);
    }
  }

  static HWY_INLINE void Run(const Update& update, const RepeatIndex& repeats, Position at,
                             std::byte* row) {
    const Gradient<T> gradient(update, repeats, at);
    StepElements(ForRow(update, gradient, at), gradient, update.target.row_elements, row,
                 Formula::kArrays > 0 ? StateOf(update, 0, at) : nullptr,
                 Formula::kArrays > 1 ? StateOf(update, 1, at) : nullptr);
  }
};

}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
