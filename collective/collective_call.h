#pragma once

#include <optional>
#include <span>
#include <vector>

#include "collective/protocol.h"
#include "rowfleet/collective.h"

namespace rowfleet::collective {

// One call, for one of a node's peers or for all of them.
struct CollectiveCall {
  v1::Claim claim;  // With a complaint, nothing below is used.
  std::vector<TensorView> inputs = {};
  std::vector<MutableTensorView> outputs = {};      // None if it gets no result.
  std::vector<ReceivedTensor>* received = nullptr;  // If the claim takes any tensors.
  bool all_or_nothing = false;                      // A round that fails writes no output.
};

// What a caller has asked for, unchecked.
struct CallArgs {
  v1::Terms::Kind kind;
  CollectiveOp op = CollectiveOp::kSum;
  Strategy strategy = {};
  Compression compression = Compression::kNone;
  std::optional<PeerId> root = {};
  std::vector<ReceivedTensor>* received = nullptr;
  bool all_or_nothing = false;
};

// For a call by `peers`, in a group of `group_peers`. A collective that works in place has the same
// tensors on both sides. What is wrong with the call becomes its complaint.
CollectiveCall MakeCall(const CallArgs& args, std::span<const PeerId> peers, int64_t group_peers,
                        std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs);

CollectiveCall MakeInvalidCall(std::span<const PeerId> peers, std::string_view complaint);

// A flat view has the shape of its length.
v1::Terms::Tensor DescribeView(const TensorView& view);

inline TensorView ReadOnly(const MutableTensorView& view) {
  return {view.data(), view.dtype(),
          view.shape().empty() && view.size() != 1 ? Shape{view.size()} : view.shape()};
}

}  // namespace rowfleet::collective
