// Checks that all members of a round asked for the same collective. Pure logic.
//
//   signature  What the members must agree on: the kind of collective, its op, strategy,
//              compression and root, and its tensors' dtypes and shapes. The message is v1::Terms.
//   claim      One call's signature, and the peers that the call is for (v1::Claim). v1::Claims
//              holds all the claims of one node for one round.
//   verdict    The outcome of comparing all nodes' claims (v1::Verdict): agreement, or an error
//              that says who asked for what.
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

// Checks everything in `signature` except its root, for a group that has `peers` peers.
absl::Status CheckSignature(const v1::Terms& signature, int64_t peers);

// A hash that is equal for signatures that agree. Never 0, which in a v1::Work means that the
// server is to compare claims.
uint64_t Fingerprint(const v1::Terms& signature);

// Compares the claims of all the nodes. `nodes` must not be empty.
v1::Verdict MakeVerdict(std::span<const v1::Claims> nodes);

// The signature with which a node may start its round before the verdict. Null if the node's own
// calls are invalid or disagree, or if it only receives a broadcast.
const v1::Terms* LocalSignature(const v1::Claims& node);

}  // namespace rowfleet::collective
