#include "rowfleet/parts.h"

#include <algorithm>

#include "base/status.h"

namespace rowfleet {
namespace {

// Divides the elements of `pieces` into parts of `sizes` elements.
absl::StatusOr<std::vector<Part>> Recut(std::span<const TensorView> pieces, DType dtype,
                                        std::span<const int64_t> sizes) {
  int64_t given = 0;
  int64_t wanted = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].dtype() != dtype) {
      return InvalidArgument("tensor ", i, " is ", NameOf(pieces[i].dtype()), ", and not ",
                             NameOf(dtype));
    }
    RF_RETURN_IF_ERROR(Annotate(ByteSize(dtype, pieces[i].shape()).status(), "tensor ", i));
    if (__builtin_add_overflow(given, pieces[i].size(), &given)) {
      return InvalidArgument("the tensors have over 2^63 elements");
    }
  }
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_add_overflow(wanted, size, &wanted)) {
      return InvalidArgument("a part cannot have ", size, " elements");
    }
  }
  if (given != wanted) {
    return InvalidArgument("there are ", given, " elements, and the sizes add up to ", wanted);
  }
  std::vector<Part> parts(sizes.size());
  int64_t used = 0;  // Elements of pieces[0] that are already in a part.
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (int64_t missing = sizes[i]; missing > 0;) {
      for (; used == pieces[0].size(); used = 0) pieces = pieces.subspan(1);
      const int64_t count = std::min(missing, pieces[0].size() - used);
      parts[i].emplace_back(pieces[0].data() + used * SizeOf(dtype), dtype, Shape{count});
      used += count;
      missing -= count;
    }
  }
  return parts;
}

RestoredTensor Join(const Part& pieces, DType dtype, const Shape& shape) {
  const auto end_of = [&](const TensorView& view) {
    return view.data() + view.size() * SizeOf(dtype);
  };
  const auto apart = [&](const auto& a, const auto& b) { return end_of(a) != b.data(); };
  if (std::ranges::adjacent_find(pieces, apart) == pieces.end()) {
    return {{pieces.empty() ? nullptr : pieces[0].data(), dtype, shape}, nullptr};
  }
  const auto copy = std::make_shared<std::vector<std::byte>>();
  copy->reserve(*ByteSize(dtype, shape));
  for (const TensorView& piece : pieces) copy->insert(copy->end(), piece.data(), end_of(piece));
  return {{copy->data(), dtype, shape}, copy};
}

}  // namespace

absl::StatusOr<std::vector<Part>> SplitIntoParts(std::span<const TensorView> tensors,
                                                 std::span<const int64_t> sizes) {
  return Recut(tensors, tensors.empty() ? DType::kFloat32 : tensors[0].dtype(), sizes);
}

absl::StatusOr<std::vector<RestoredTensor>> RestoreFromParts(std::span<const Part> parts,
                                                             DType dtype,
                                                             std::span<const Shape> shapes) {
  std::vector<TensorView> pieces;
  for (const Part& part : parts) pieces.insert(pieces.end(), part.begin(), part.end());
  std::vector<int64_t> sizes;
  for (const Shape& shape : shapes) {
    RF_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
    sizes.push_back(bytes / SizeOf(dtype));
  }
  RF_ASSIGN_OR_RETURN(const std::vector<Part> by_tensor, Recut(pieces, dtype, sizes));
  std::vector<RestoredTensor> tensors(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) tensors[i] = Join(by_tensor[i], dtype, shapes[i]);
  return tensors;
}

}  // namespace rowfleet
