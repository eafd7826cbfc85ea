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

// One view or a list of views. Anything that converts to a view converts to a list of one.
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
  bool listen = true;  // If false, the node only makes outgoing connections.

  // Each is "host" or "host:port". By default the node listens on a free port, at the address from
  // which this host reaches the fleet, and advertises that address.
  std::string bind = {};
  std::string advertise = {};

  double bandwidth = 0;  // In Gbit/s, each way. 0 if it is unknown.

  // A node that a round needs is considered dead once it has answered no ping for this long.
  std::chrono::milliseconds silence_timeout = std::chrono::seconds(20);
};

struct GroupOptions {
  // By default the group is the client's role, with a peer for each rank.
  int nodes = 0;
  std::vector<PeerId> peers = {};  // The peers that this node represents.

  NodeOptions node = {};

  // How long to wait for members that are alive but slow, to join or in one round. If unset, the
  // client's barrier_timeout applies.
  std::optional<std::chrono::milliseconds> timeout = {};

  // Whether a round that fails because a member died must leave its outputs unchanged. That costs a
  // copy.
  bool all_or_nothing = false;
};

struct ReduceOptions {
  CollectiveOp op = CollectiveOp::kSum;
  Strategy strategy = {};
  Compression compression = Compression::kNone;
};

class GroupCore;

// A handle to a group. A node is one client in the group, and represents one or more peers, the
// participants in a collective. A handle acts for all of its node's peers, or for one of them.
// Thread-safe and cheap to copy.
//
// Each peer's n-th call belongs to the group's n-th round. If the members disagree on a round, all
// get INVALID_ARGUMENT, no tensor changes, and the group goes on. Any other error ends the group.
class Group {
 public:
  const std::string& name() const;
  uint64_t id() const;
  int nodes() const;
  const std::vector<PeerId>& peers() const;  // The peers of all nodes, ascending.
  const std::vector<PeerId>& own_peers() const { return own_peers_; }

  // Returns a handle for one peer, so that a node can pass a separate tensor for each of its peers.
  // Without it, the node passes their sum, minimum or maximum.
  absl::StatusOr<Group> ForPeer(PeerId peer) const;

  // These three work in place. A reduce changes only the root's tensors.
  absl::Status AllReduce(const MutableTensorList& tensors, const ReduceOptions& options = {}) const;
  absl::Status Reduce(const MutableTensorList& tensors, PeerId root,
                      const ReduceOptions& options = {}) const;
  absl::Status Broadcast(const MutableTensorList& tensors, PeerId root,
                         Strategy strategy = {}) const;

  // Receives a broadcast without knowing its sender or its tensors' shapes and dtypes.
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

  // Stands in for a call that this node cannot make. The round fails on every member, with
  // `reason`.
  Future Decline(std::string_view reason) const;

  // Waits for `future` as a blocking call would: if the wait is interrupted, the node leaves the
  // group.
  absl::Status Await(const Future& future) const;
  // Leaves the group at once, as if interrupted. The rounds under way fail for all peers.
  void Abandon() const;

  // Waits for the calls made so far, and takes the whole node out of the group. Closing the client
  // or destroying the last handle does the same.
  absl::Status Finish() const;

 private:
  friend class Client;

  Group(std::shared_ptr<GroupCore> core, std::vector<PeerId> own_peers)
      : core_(std::move(core)), own_peers_(std::move(own_peers)) {}

  std::shared_ptr<GroupCore> core_;
  std::vector<PeerId> own_peers_;
};

}  // namespace rowfleet
