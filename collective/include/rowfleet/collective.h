// The types of a collective's arguments and results. See docs/collectives.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/tensor.h"

namespace rowfleet {

// Identifies a peer: one contributor to a group, such as a GPU or a thread. Never negative.
using PeerId = int64_t;

// CollectiveOp, Compression and Strategy::Kind have the same numbers as in collective.proto.
enum class CollectiveOp { kSum, kMean, kMin, kMax };

// How float32 and float64 are encoded in a reduction. A chunk whose values do not fit the encoding
// is sent uncompressed.
enum class Compression { kNone, kFloat16, kBFloat16, kInt8 };

// The route that a round's data takes between the nodes.
struct Strategy {
  enum class Kind { kAuto, kCentralized, kTree, kRing, kBalanced, kServer };

  static constexpr Strategy Auto() { return {Kind::kAuto}; }
  static constexpr Strategy Centralized() { return {Kind::kCentralized}; }
  static constexpr Strategy Tree(int fanout) { return {Kind::kTree, fanout}; }
  static constexpr Strategy Ring() { return {Kind::kRing}; }
  static constexpr Strategy Balanced() { return {Kind::kBalanced}; }
  static constexpr Strategy Server() { return {Kind::kServer}; }

  // "auto", "centralized", "tree(2)", "ring", "balanced" or "server".
  static absl::StatusOr<Strategy> Parse(std::string_view text);
  std::string ToString() const;

  Kind kind = Kind::kAuto;
  int fanout = 0;  // For a tree, the number of children of each node.
};

// "sum", "mean", "min" or "max".
std::string_view NameOf(CollectiveOp op);
absl::StatusOr<CollectiveOp> ParseCollectiveOp(std::string_view name);

// "none", "float16", "bfloat16" or "int8".
std::string_view NameOf(Compression compression);
absl::StatusOr<Compression> ParseCompression(std::string_view name);

// A tensor that a broadcast has brought to a caller who did not know its shape.
struct ReceivedTensor {
  MutableTensorView view() { return {bytes.data(), dtype, shape}; }

  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<std::byte> bytes;
};

}  // namespace rowfleet
