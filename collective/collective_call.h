#pragma once

#include <optional>
#include <span>
#include <vector>

#include "collective/protocol.h"
#include "rowfleet/collective.h"

namespace rowfleet::collective {

// One call of a collective, made for one of a node's peers or for all of them. It borrows the
// caller's tensors. `claim` is the part that is compared with other calls (see round_signature.h).
struct CollectiveCall {
  v1::Claim claim;  // If it has a `complaint`, the call is invalid and the rest is unused.
  std::vector<TensorView> inputs = {};
  std::vector<MutableTensorView> outputs = {};      // Empty if the call gets no result.
  std::vector<ReceivedTensor>* received = nullptr;  // Set to receive tensors of any shapes.
  bool all_or_nothing = false;                      // A round that fails writes no output.
};

// The arguments of a call other than its tensors, not yet checked.
struct CallArgs {
  v1::Terms::Kind kind;
  CollectiveOp op = CollectiveOp::kSum;
  Strategy strategy = {};
  Compression compression = Compression::kNone;
  std::optional<PeerId> root = {};
  std::vector<ReceivedTensor>* received = nullptr;
  bool all_or_nothing = false;
};

// Builds the call of `peers`, in a group that has `group_peers` peers in all. A collective that
// works in place passes the same tensors as inputs and outputs. Bad arguments give an invalid call
// rather than an error, so that the round still takes place and every node learns the reason.
CollectiveCall MakeCall(const CallArgs& args, std::span<const PeerId> peers, int64_t group_peers,
                        std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs);

// A call that makes its round fail on every node, with `complaint` as the reason.
CollectiveCall MakeInvalidCall(std::span<const PeerId> peers, std::string_view complaint);

// Returns the dtype and shape of `view`. A view with no shape counts as one-dimensional, unless it
// has exactly one element.
v1::Terms::Tensor DescribeView(const TensorView& view);

inline TensorView ReadOnly(const MutableTensorView& view) {
  return {view.data(), view.dtype(),
          view.shape().empty() && view.size() != 1 ? Shape{view.size()} : view.shape()};
}

}  // namespace rowfleet::collective
