#include <cmath>

#include "tests/kernels/conformance.h"

namespace rowfleet {
namespace {

// In place, into the first input.
Bytes ReduceAll(Device& device, Reduction reduction, std::vector<Bytes> inputs) {
  std::vector<const std::byte*> pointers(inputs.size());
  std::ranges::transform(inputs, pointers.begin(), [](const Bytes& input) { return input.data(); });
  reduction.inputs = pointers;
  reduction.out = inputs[0].data();
  EXPECT_OK(device.Reduce(reduction));
  return inputs[0];
}

TEST(Copying, PastTheCacheWritesItsBytesAndNoOthers) {
  std::mt19937_64 random(1);
  const Bytes from = RandomBits(400, random);
  for (size_t offset = 0; offset < 70; ++offset) {
    for (const size_t bytes : {0, 1, 63, 64, 300}) {
      Bytes to(from.size());
      Bytes expected = to;
      std::copy_n(from.begin() + 3, bytes, expected.begin() + offset);
      CopyPastCache(from.data() + 3, bytes, to.data() + offset);
      ASSERT_EQ(to, expected) << bytes << " bytes at " << offset;
    }
  }
}

TEST_P(Conformance, DenseReductionsFollowAFloat64Reference) {
  for (const DType dtype : std::span(kAllDTypes).subspan(1)) {
    for (const size_t elements : {0, 1, 48, 1037}) {
      std::vector<Bytes> inputs;
      Doubles means(elements);
      Doubles least(elements, INFINITY);
      Doubles greatest(elements, -INFINITY);
      const Doubles weights = IsFloating(dtype) ? Doubles{1, 0.5, 1.5} : Doubles();
      for (int n = 0; n < 3; ++n) {
        const Doubles numbers = RandomNumbers(dtype, elements, random_);
        inputs.push_back(Encode(dtype, numbers));
        for (size_t i = 0; i < elements; ++i) {
          means[i] += numbers[i] * (weights.empty() ? 1 : weights[n]);
          least[i] = std::min(least[i], numbers[i]);
          greatest[i] = std::max(greatest[i], numbers[i]);
        }
      }
      for (double& mean : means) mean = IsFloating(dtype) ? mean / 3 : std::trunc(mean / 3);
      SCOPED_TRACE(Cat(NameOf(dtype), " x ", elements));
      const auto reduce = [&](const Reduction& how) {
        return Decode(dtype, ReduceAll(*device_, how, inputs));
      };
      const double tolerance = std::max(RoundingOf(dtype), 32 * RoundingOf(ExactDType(dtype)));
      EXPECT_TRUE(
          AreClose(reduce({ReduceOp::kSum, dtype, elements, {}, weights, 3}), means, tolerance));
      EXPECT_TRUE(AreClose(reduce({ReduceOp::kMin, dtype, elements}), least, 0));
      EXPECT_TRUE(AreClose(reduce({ReduceOp::kMax, dtype, elements}), greatest, 0));
    }
  }
}

TEST_P(Conformance, DenseReductionsHaveTheSameBitsEverywhere) {
  for (const DType dtype : std::span(kAllDTypes).subspan(1)) {
    const size_t elements = dtype == DType::kBFloat16 ? 140'001 : 3001;
    std::vector<Bytes> inputs(3);
    for (Bytes& input : inputs) input = RandomBits(elements * SizeOf(dtype), random_);
    EXPECT_TRUE(HasTheSameBitsEverywhere([&](Device& device) {
      return std::vector{ReduceAll(device, {ReduceOp::kSum, dtype, elements, {}, {}, 7}, inputs),
                         ReduceAll(device, {ReduceOp::kMin, dtype, elements}, inputs)};
    })) << NameOf(dtype);
  }
}

}  // namespace
}  // namespace rowfleet
