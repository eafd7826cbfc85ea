// What each optimizer does to one element, under the rules of arithmetic.h. The CPU and the GPU run
// the same formulas. A formula is constructed for one row, and keeps kArrays numbers of state
// beside each element.
//
// A new optimizer needs its formula and parameters here; a Kind and a case of VisitFormula() in
// update_rule.h; its name, defaults and State() in update_rule.cc; and its Kind in
// gpu/update_plan.cc and gpu/warm_up.cc. If it keeps a number for each row, as Adam does, it also
// needs a branch in optimizer_kernels-inl.h and in gpu/update_kernels.h. Users meet it in
// include/rowfleet/handler.h, python/rowfleet/specs.py, python/rowfleet/torch/ and
// docs/handlers.md.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/arithmetic.h"

namespace rowfleet {

// The parameters of all optimizers. Those that an optimizer does not have stay 0.
struct OptimizerParameters {
  friend bool operator==(const OptimizerParameters&, const OptimizerParameters&) = default;

  double lr = 0;
  double eps = 0;
  double momentum = 0;
  double beta1 = 0;
  double beta2 = 0;
  double weight_decay = 0;            // Added to the gradient.
  double decoupled_weight_decay = 0;  // Taken from the row.
};

template <typename W>
struct Weight {  // One element of a row with its optimizer state, such as Adam's two moments.
  W value;
  W first = 0;
  W second = 0;
};

template <typename W, bool kHasMomentum>
struct SgdFormula {
  static constexpr int kArrays = kHasMomentum ? 1 : 0;

  RF_INLINE explicit SgdFormula(const OptimizerParameters& given)
      : lr(given.lr), momentum(given.momentum), decay(given.weight_decay) {}

  RF_INLINE Weight<W> Step(Weight<W> weight, W gradient) const {
    W velocity = gradient + decay * weight.value;
    if constexpr (kHasMomentum) velocity = momentum * weight.first + velocity;
    return {weight.value - lr * velocity, velocity};
  }

  W lr, momentum, decay;
};

template <typename W>
struct AdagradFormula {
  static constexpr int kArrays = 1;

  RF_INLINE explicit AdagradFormula(const OptimizerParameters& given)
      : lr(given.lr), eps(given.eps) {}

  RF_INLINE Weight<W> Step(Weight<W> weight, W gradient) const {
    const W sum = weight.first + gradient * gradient;
    return {weight.value - lr * (gradient / (std::sqrt(sum) + eps)), sum};
  }

  W lr, eps;
};

// The square of a row's element i goes to running sum i % kSquareSums, whatever the length of the
// vectors, so the bits never vary.
inline constexpr size_t kSquareSums = 16;

template <typename W>
RF_INLINE W MeanOfSquareSums(std::array<W, kSquareSums> sums, size_t elements) {
  RF_UNROLL
  for (size_t half = kSquareSums / 2; half > 0; half /= 2) {
    for (size_t j = 0; j < half; ++j) sums[j] += sums[j + half];
  }
  return sums[0] / static_cast<W>(elements);
}

template <typename W>
struct RowwiseAdagradFormula {
  static constexpr int kArrays = 0;

  // `sum` already has this step's mean square.
  RF_INLINE RowwiseAdagradFormula(const OptimizerParameters& given, W sum)
      : rate(static_cast<W>(given.lr) / (std::sqrt(sum) + static_cast<W>(given.eps))) {}

  RF_INLINE Weight<W> Step(Weight<W> weight, W gradient) const {
    return {weight.value - rate * gradient};
  }

  W rate;
};

// By squaring, as the C library's pow differs between versions. The exponent is a step count that
// a user may have assigned: it is rounded down, and is at least 1.
RF_INLINE double PowerOfStep(double base, double step) {
  double power = 1;
  for (auto rest = static_cast<uint64_t>(step >= 1 ? (step < 0x1p62 ? step : 0x1p62) : 1); rest > 0;
       rest >>= 1) {
    if (rest % 2 == 1) power *= base;
    base = base < 0x1p-100 ? 0 : base * base;  // Subnormals are slow, and 1 - power loses them.
  }
  return power;
}

template <typename W>
struct AdamFormula {
  static constexpr int kArrays = 2;

  // `step` already counts the current step.
  RF_INLINE AdamFormula(const OptimizerParameters& given, W step)
      : beta1(given.beta1),
        beta2(given.beta2),
        gain1(1 - given.beta1),
        gain2(1 - given.beta2),
        eps(given.eps),
        decay(given.weight_decay),
        shrink(1 - given.lr * given.decoupled_weight_decay),
        rate(given.lr / (1 - PowerOfStep(given.beta1, step))),
        unbias(1 / (1 - PowerOfStep(given.beta2, step))) {}

  RF_INLINE Weight<W> Step(Weight<W> weight, W gradient) const {
    gradient = gradient + decay * weight.value;
    const W m = beta1 * weight.first + gain1 * gradient;
    const W v = beta2 * weight.second + gain2 * (gradient * gradient);
    return {shrink * weight.value - rate * (m / (std::sqrt(v * unbias) + eps)), m, v};
  }

  W beta1, beta2, gain1, gain2, eps, decay, shrink, rate, unbias;
};

}  // namespace rowfleet
