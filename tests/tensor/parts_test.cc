#include "rowfleet/parts.h"

#include <random>

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

IdList ElementsOf(const TensorView& view) {
  const auto* first = reinterpret_cast<const int64_t*>(view.data());
  return {first, first + view.size()};
}

TEST(Parts, AnyTensorsComeBackFromAnyParts) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<Shape> shapes(random() % 6);
    std::vector<IdList> data(shapes.size());
    std::vector<TensorView> tensors;
    int64_t total = 0;
    for (size_t i = 0; i < shapes.size(); ++i) {
      for (int rank = random() % 5; rank > 0; --rank) shapes[i].push_back(random() % 4);
      data[i] = Iota(Must(ByteSize(DType::kInt8, shapes[i])), total);
      total += tensors.emplace_back(data[i].data(), DType::kInt64, shapes[i]).size();
    }
    IdList sizes(1 + random() % 5);
    for (int64_t i = 0; i < total; ++i) ++sizes[random() % sizes.size() / 2 * 2];

    const std::vector<Part> parts = Must(SplitIntoParts(tensors, sizes));
    std::vector<IdList> received(parts.size());
    std::vector<Part> buffers;
    int64_t first = 0;
    for (size_t i = 0; i < parts.size(); first += sizes[i++]) {
      for (const TensorView& piece : parts[i])
        std::ranges::copy(ElementsOf(piece), std::back_inserter(received[i]));
      ASSERT_EQ(received[i], Iota(sizes[i], first));
      buffers.push_back({TensorView(received[i])});
    }
    const auto in_place = Must(RestoreFromParts(parts, DType::kInt64, shapes));
    const auto restored = Must(RestoreFromParts(buffers, DType::kInt64, shapes));
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (!data[i].empty()) {
        EXPECT_EQ(in_place[i].view.data(), tensors[i].data());
      }
      EXPECT_EQ(restored[i].view.shape(), shapes[i]);
      EXPECT_EQ(ElementsOf(restored[i].view), data[i]);
    }
  }
}

TEST(Parts, OnlyATensorThatLiesInTwoPlacesIsCopied) {
  const IdList memory = Iota(9);
  const std::vector<Part> parts = {{std::span(memory).first(3)}, {std::span(memory).last(3)}};
  const auto tensors =
      Must(RestoreFromParts(parts, DType::kInt64, std::vector<Shape>{{2}, {3}, {}}));
  EXPECT_TRUE(!tensors[0].copy && tensors[1].copy && !tensors[2].copy);
  EXPECT_THAT(ElementsOf(tensors[1].view), ElementsAre(2, 6, 7));
}

TEST(Parts, SizesAndDtypesMustAgree) {
  const IdList ids(3);
  const Floats floats(1);
  EXPECT_ERROR(SplitIntoParts(Part{ids}, IdList{2, 2}), kInvalidArgument, "add up to 4");
  EXPECT_ERROR(SplitIntoParts(Part{ids}, IdList{4, -1}), kInvalidArgument, "-1 elements");
  EXPECT_ERROR(SplitIntoParts(Part{ids, floats}, IdList{4}), kInvalidArgument,
               "tensor 1 is float32");
}

}  // namespace
}  // namespace rowfleet
