// What a round is, and whether its members agree on it. Pure logic.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "collective/protocol.h"
#include "rowfleet/collective.h"

namespace rowfleet::collective {

inline bool Reduces(const v1::Terms& signature) {
  return signature.kind() != v1::Terms::KIND_BROADCAST &&
         signature.kind() != v1::Terms::KIND_ALL_GATHER;
}

// Whether each peer has a block of its own, along the tensors' first axis.
inline bool HasBlocks(const v1::Terms& signature) {
  return signature.kind() == v1::Terms::KIND_ALL_GATHER ||
         signature.kind() == v1::Terms::KIND_REDUCE_SCATTER;
}

inline DType DTypeOf(const v1::Terms::Tensor& tensor) { return static_cast<DType>(tensor.dtype()); }

inline Shape ShapeOf(const v1::Terms::Tensor& tensor) {
  return {tensor.shape().begin(), tensor.shape().end()};
}

// All but its root, for a group of so many peers.
absl::Status CheckSignature(const v1::Terms& signature, int64_t peers);

// Equal for terms that agree, and never 0.
uint64_t Fingerprint(const v1::Terms& signature);

// The verdict on the claims of all the nodes.
v1::Verdict MakeVerdict(std::span<const v1::Claims> nodes);

// The terms on which a node may start before the verdict. Null if its own calls disagree, or if it
// receives a broadcast.
const v1::Terms* LocalSignature(const v1::Claims& node);

}  // namespace rowfleet::collective
