#include "collective/request.h"

#include <algorithm>

#include "base/status.h"
#include "collective/terms.h"

namespace rowfleet::collective {
namespace {

using v1::Terms;

constexpr size_t kMaxTermsBytes = 512 << 10;  // Some 40,000 tensors.

// `own` has the blocks of `own_peers`, and `whole` those of all.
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

absl::Status Complete(Request& request, int64_t group_peers) {
  Terms& terms = *request.claim.mutable_terms();
  std::vector<TensorView> outputs(request.outputs.size());
  std::ranges::transform(request.outputs, outputs.begin(), ReadOnly);
  const bool gathers = terms.kind() == Terms::KIND_ALL_GATHER;
  const std::vector<TensorView>& whole = gathers ? outputs : request.inputs;
  const std::vector<TensorView>& other = gathers ? request.inputs : outputs;
  for (const TensorView& view : whole) *terms.add_tensors() = DescribeView(view);
  RF_RETURN_IF_ERROR(CheckTerms(terms, group_peers));
  if (terms.ByteSizeLong() > kMaxTermsBytes) {
    return InvalidArgument("a list of ", whole.size(), " tensors is too long");
  }
  for (const auto* side : {&whole, &other}) {
    for (const TensorView& view : *side) {
      if (view.data() == nullptr && view.size() != 0) return InvalidArgument("a tensor is null");
    }
  }
  if (!HasBlocks(terms)) return absl::OkStatus();
  return CheckBlocks(other, request.claim.peers_size(), whole, group_peers);
}

}  // namespace

v1::Terms::Tensor DescribeView(const TensorView& view) {
  Terms::Tensor tensor;
  tensor.set_dtype(static_cast<v1::DType>(view.dtype()));
  tensor.mutable_shape()->Assign(view.shape().begin(), view.shape().end());
  if (view.shape().empty() && view.size() != 1) tensor.add_shape(view.size());
  return tensor;
}

Request Complaint(std::span<const PeerId> peers, std::string_view complaint) {
  Request request;
  request.claim.mutable_peers()->Assign(peers.begin(), peers.end());
  request.claim.set_complaint(IsPrintable(complaint) && complaint.size() < 500 ? Cat(complaint)
                                                                               : Quote(complaint));
  return request;
}

Request MakeRequest(const Wish& wish, std::span<const PeerId> peers, int64_t group_peers,
                    std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs) {
  Request request{{}, std::move(inputs), std::move(outputs), wish.received, wish.all_or_nothing};
  v1::Claim& claim = request.claim;
  claim.mutable_peers()->Assign(peers.begin(), peers.end());
  claim.set_takes_any(wish.received != nullptr);
  Terms& terms = *claim.mutable_terms();
  terms.set_kind(wish.kind);
  if (Reduces(terms)) terms.set_op(static_cast<Terms::Op>(wish.op));
  terms.set_strategy(static_cast<Terms::Strategy>(wish.strategy.kind));
  if (wish.strategy.kind == Strategy::Kind::kTree) terms.set_fanout(wish.strategy.fanout);
  terms.set_compression(static_cast<v1::Compression>(wish.compression));
  if (const absl::Status status = Complete(request, group_peers); !status.ok()) {
    return Complaint(peers, MessageOf(status));
  }

  const bool broadcasts = wish.kind == Terms::KIND_BROADCAST;
  // Whoever hands tensors to a broadcast with no root is its sender.
  if (wish.root || (broadcasts && !claim.takes_any())) terms.set_root(wish.root.value_or(peers[0]));
  const bool is_root = terms.has_root() && std::ranges::count(peers, terms.root()) > 0;
  claim.set_sends(broadcasts && is_root && !claim.takes_any());
  if (claim.sends() || (wish.kind == Terms::KIND_REDUCE && !is_root)) request.outputs.clear();
  if (broadcasts && !claim.sends()) request.inputs.clear();
  return request;
}

}  // namespace rowfleet::collective
