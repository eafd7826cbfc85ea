#include "collective/collective_call.h"

#include <algorithm>

#include "base/status.h"
#include "collective/round_signature.h"

namespace rowfleet::collective {
namespace {

using v1::Terms;

constexpr size_t kMaxSignatureBytes = 512 << 10;  // Enough for about 40,000 tensors.

// Checks that each tensor of `own` holds `own_peers` of the `group_peers` blocks of its counterpart
// in `whole`.
absl::Status CheckBlocks(std::span<const TensorView> own, int64_t own_peers,
                         std::span<const TensorView> whole, int64_t group_peers) {
  if (own.size() != whole.size()) {
    return InvalidArgument("its inputs and outputs are lists of different lengths");
  }
  for (size_t i = 0; i < own.size(); ++i) {
    const int64_t wanted = whole[i].size() / group_peers * own_peers;
    if (own[i].dtype() == whole[i].dtype() && own[i].size() == wanted) continue;
    return InvalidArgument("its own part of tensor ", i, " must be ", wanted, " elements of ",
                           NameOf(whole[i].dtype()), ", and is ", own[i].size(), " of ",
                           IsValid(own[i].dtype()) ? NameOf(own[i].dtype()) : "no dtype");
  }
  return absl::OkStatus();
}

absl::Status DescribeAndCheckTensors(CollectiveCall& call, int64_t group_peers) {
  Terms& signature = *call.claim.mutable_terms();
  std::vector<TensorView> outputs(call.outputs.size());
  std::ranges::transform(call.outputs, outputs.begin(), ReadOnly);
  const bool gathers = signature.kind() == Terms::KIND_ALL_GATHER;
  const std::vector<TensorView>& whole = gathers ? outputs : call.inputs;
  const std::vector<TensorView>& other = gathers ? call.inputs : outputs;
  for (const TensorView& view : whole) *signature.add_tensors() = DescribeView(view);
  RF_RETURN_IF_ERROR(CheckSignature(signature, group_peers));
  if (signature.ByteSizeLong() > kMaxSignatureBytes) {
    return InvalidArgument("a list of ", whole.size(), " tensors is too long");
  }
  for (const auto* side : {&whole, &other}) {
    for (const TensorView& view : *side) {
      if (view.data() == nullptr && view.size() != 0) return InvalidArgument("a tensor is null");
    }
  }
  if (!HasBlocks(signature)) return absl::OkStatus();
  return CheckBlocks(other, call.claim.peers_size(), whole, group_peers);
}

}  // namespace

v1::Terms::Tensor DescribeView(const TensorView& view) {
  Terms::Tensor tensor;
  tensor.set_dtype(static_cast<v1::DType>(view.dtype()));
  tensor.mutable_shape()->Assign(view.shape().begin(), view.shape().end());
  if (view.shape().empty() && view.size() != 1) tensor.add_shape(view.size());
  return tensor;
}

CollectiveCall MakeInvalidCall(std::span<const PeerId> peers, std::string_view complaint) {
  CollectiveCall call;
  call.claim.mutable_peers()->Assign(peers.begin(), peers.end());
  call.claim.set_complaint(IsPrintable(complaint) && complaint.size() < 500 ? Cat(complaint)
                                                                            : Quote(complaint));
  return call;
}

CollectiveCall MakeCall(const CallArgs& args, std::span<const PeerId> peers, int64_t group_peers,
                        std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs) {
  CollectiveCall call{
      {}, std::move(inputs), std::move(outputs), args.received, args.all_or_nothing};
  v1::Claim& claim = call.claim;
  claim.mutable_peers()->Assign(peers.begin(), peers.end());
  claim.set_takes_any(args.received != nullptr);
  Terms& signature = *claim.mutable_terms();
  signature.set_kind(args.kind);
  if (Reduces(signature)) signature.set_op(static_cast<Terms::Op>(args.op));
  signature.set_strategy(static_cast<Terms::Strategy>(args.strategy.kind));
  if (args.strategy.kind == Strategy::Kind::kTree) signature.set_fanout(args.strategy.fanout);
  signature.set_compression(static_cast<v1::Compression>(args.compression));
  if (const absl::Status status = DescribeAndCheckTensors(call, group_peers); !status.ok()) {
    return MakeInvalidCall(peers, MessageOf(status));
  }

  const bool broadcasts = args.kind == Terms::KIND_BROADCAST;
  // If a broadcast names no root, the call that provides tensors is its sender.
  if (args.root || (broadcasts && !claim.takes_any()))
    signature.set_root(args.root.value_or(peers[0]));
  const bool is_root = signature.has_root() && std::ranges::count(peers, signature.root()) > 0;
  claim.set_sends(broadcasts && is_root && !claim.takes_any());
  if (claim.sends() || (args.kind == Terms::KIND_REDUCE && !is_root)) call.outputs.clear();
  if (broadcasts && !claim.sends()) call.inputs.clear();
  return call;
}

}  // namespace rowfleet::collective
