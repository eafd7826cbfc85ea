// Collectives among a fixed set of trainers. See docs/collectives.md.
#pragma once

#include <chrono>
#include <concepts>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/collective.h"
#include "rowfleet/future.h"

namespace rowfleet {

// One view or a list of them. It converts from all that a view converts from.
template <typename View>
struct BasicTensorList {
  // NOLINTBEGIN(google-explicit-constructor,bugprone-forwarding-reference-overload)
  template <std::convertible_to<View> One>
  BasicTensorList(One&& one) : views{View(std::forward<One>(one))} {}
  BasicTensorList(std::initializer_list<View> list) : views(list) {}
  BasicTensorList(std::vector<View> list) : views(std::move(list)) {}
  // NOLINTEND(google-explicit-constructor,bugprone-forwarding-reference-overload)

  std::vector<View> views;
};

using TensorList = BasicTensorList<TensorView>;
using MutableTensorList = BasicTensorList<MutableTensorView>;

// How the others reach this node.
struct NodeOptions {
  bool listen = true;  // Otherwise it only dials out.

  // Each is "host" or "host:port". By default it listens on a free port, at this host's address on
  // the way to the fleet, and tells the others that.
  std::string bind = {};
  std::string advertise = {};

  double bandwidth = 0;  // In Gbit/s, each way. 0 if it is unknown.

  // A node that is needed, and answers no ping for so long, is taken for dead.
  std::chrono::milliseconds silence_timeout = std::chrono::seconds(20);
};

struct GroupOptions {
  // By default the group is the client's role, with a peer for each rank.
  int nodes = 0;
  std::vector<PeerId> peers = {};  // This node's.

  NodeOptions node = {};

  // For members that are alive but slow, to join or in one round. Unset, the barrier's timeout.
  std::optional<std::chrono::milliseconds> timeout = {};

  // Whether a round that a death cuts short must leave its outputs as they were. That costs a copy.
  bool all_or_nothing = false;
};

struct ReduceOptions {
  CollectiveOp op = CollectiveOp::kSum;
  Strategy strategy = {};
  Compression compression = Compression::kNone;
};

class GroupCore;

// A handle that speaks for all of this node's peers, or for one. Thread-safe and cheap to copy.
//
// Each peer's n-th call belongs to the group's n-th round. If the members disagree on a round, all
// get INVALID_ARGUMENT, no tensor changes, and the group goes on. Any other error ends the group.
class Group {
 public:
  const std::string& name() const;
  uint64_t id() const;
  int nodes() const;
  const std::vector<PeerId>& peers() const;  // Of all nodes, rising.
  const std::vector<PeerId>& own_peers() const { return own_peers_; }

  // For a node that hands in a tensor for each peer. Otherwise it hands in their sum, or their
  // minimum or maximum.
  absl::StatusOr<Group> ForPeer(PeerId peer) const;

  // These three work in place. A reduce changes only the root's tensors.
  absl::Status AllReduce(const MutableTensorList& tensors, const ReduceOptions& options = {}) const;
  absl::Status Reduce(const MutableTensorList& tensors, PeerId root,
                      const ReduceOptions& options = {}) const;
  absl::Status Broadcast(const MutableTensorList& tensors, PeerId root,
                         Strategy strategy = {}) const;

  // Takes a broadcast of any tensors from any sender.
  absl::StatusOr<std::vector<ReceivedTensor>> Receive(Strategy strategy = {}) const;

  // Along their first axis, `all` has a block for each peer, and `own` for each of own_peers().
  absl::Status AllGather(const TensorList& own, const MutableTensorList& all,
                         Strategy strategy = {}) const;
  absl::Status ReduceScatter(const TensorList& all, const MutableTensorList& own,
                             const ReduceOptions& options = {}) const;

  // The tensors stay borrowed until the Future is done. Finish() reports a failure that nobody
  // waits for.
  Future AllReduceAsync(const MutableTensorList& tensors, const ReduceOptions& options = {}) const;
  Future ReduceAsync(const MutableTensorList& tensors, PeerId root,
                     const ReduceOptions& options = {}) const;
  Future BroadcastAsync(const MutableTensorList& tensors, PeerId root,
                        Strategy strategy = {}) const;
  Future ReceiveAsync(std::vector<ReceivedTensor>& received, Strategy strategy = {}) const;
  Future AllGatherAsync(const TensorList& own, const MutableTensorList& all,
                        Strategy strategy = {}) const;
  Future ReduceScatterAsync(const TensorList& all, const MutableTensorList& own,
                            const ReduceOptions& options = {}) const;

  // In place of a call that cannot be made. The round fails everywhere, with this reason.
  Future Decline(std::string_view reason) const;

  // Waits as a blocking call does: if it is interrupted, the node leaves the group.
  absl::Status Await(const Future& future) const;

  // Waits for the calls made so far, and takes the whole node out of the group. So does closing
  // the client, or dropping the last handle.
  absl::Status Finish() const;

 private:
  friend class Client;

  Group(std::shared_ptr<GroupCore> core, std::vector<PeerId> own_peers)
      : core_(std::move(core)), own_peers_(std::move(own_peers)) {}

  std::shared_ptr<GroupCore> core_;
  std::vector<PeerId> own_peers_;
};

}  // namespace rowfleet
