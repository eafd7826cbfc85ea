// The entry point of collective/: one process's handle on one group, like NCCL's communicator.
//
//   node   A process in the group. Nodes are numbered from 0, in the same order on every node.
//   peer   One contributor of tensors, such as a GPU. A node hosts one or more peers.
//   round  One collective operation of the whole group. Each peer's n-th call belongs to round n.
//
// A round passes through call_matcher.h, which collects the calls of the node's peers;
// round_coordinator.h, which checks that all nodes asked for the same thing; and round.h, which
// moves the data as plan.h lays out.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "collective/call_matcher.h"
#include "collective/group_info.h"
#include "collective/server_channels.h"
#include "net/rpc/rpc_listener.h"

namespace rowfleet::collective {

// Runs one node's rounds. Thread-safe: the methods only leave work for the communicator's worker
// thread, which owns the connections, runs the rounds one at a time and in order, and answers the
// other nodes between rounds.
//
// A round that the members disagree on fails with INVALID_ARGUMENT, and the group goes on. Any
// other error ends the group, and every later call gets that error too.
class Communicator {
 public:
  struct Options {
    std::string name;              // What log lines call the group.
    Duration timeout;              // For one round. At most kLongestWait.
    Duration silence_timeout;      // A needed node that answers no ping for this long is dead.
    bool same_host;                // Whether to use shared memory with the nodes on this host.
    bool expects_immediate_round;  // Every node calls its round as soon as it has joined.
  };

  // `self` is this node's index in `group`. `listener` is null for a node that only dials.
  // `fleet.resolver` must outlive this object.
  Communicator(GroupInfo group, int self, std::unique_ptr<Listener> listener,
               const FleetAccess& fleet, Options options);
  // Abandons the group unless Finish() was called, and waits for the worker thread.
  ~Communicator();

  const GroupInfo& group() const { return group_; }
  int self() const { return self_; }

  // Queues `call` for its round. `done` is called exactly once, on any thread, when the call's
  // tensors are no longer in use.
  void Post(CollectiveCall call, DoneCallback done);

  // Leaves the group after the rounds that all of this node's peers have called. Does not wait.
  void Finish();
  // Leaves the group at once, which ends it for every node. Their error is this node's name
  // followed by `why`. Does not wait.
  void Abandon(std::string_view why);

  // Set once the worker has left the group and closed its connections and listener.
  const Event& left() const { return left_; }

  // This node's receiving bandwidth in Gbit/s, if a round has been large enough to measure it.
  std::optional<double> measured_bandwidth() const;

 private:
  class Worker;

  void Wake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const GroupInfo group_;
  const int self_;
  const Options options_;
  Event abandoned_;
  Event left_;

  mutable Mutex mutex_;
  CallMatcher matcher_ ABSL_GUARDED_BY(mutex_);
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);        // Once it is an error, every call gets it.
  Poller* poller_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Null once the worker has left.
  std::optional<double> bandwidth_ ABSL_GUARDED_BY(mutex_);

  std::thread thread_;
};

}  // namespace rowfleet::collective
