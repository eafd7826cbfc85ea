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

// One node in one group. A thread of its own runs the rounds, one after another, and answers the
// other nodes between them. Thread-safe.
//
// A round that the members disagree on fails with INVALID_ARGUMENT, and the group goes on. Any
// other error is the group's end, and every later call gets it too.
class Communicator {
 public:
  struct Options {
    std::string name;  // For the log.
    Duration timeout;  // For a round. At most kLongestWait.
    Duration silence_timeout;
    bool same_host;
    bool expects_immediate_round;  // Every node calls its round as soon as it has joined.
  };

  // `listener` is null for a node that only dials. The locator in `fleet` outlives it.
  Communicator(GroupInfo group, int self, std::unique_ptr<Listener> listener,
               const FleetAccess& fleet, Options options);
  ~Communicator();  // It abandons the group, unless it has been told to finish.

  const GroupInfo& group() const { return group_; }
  int self() const { return self_; }

  // `done` is called once, on any thread, when the request's memory is no longer used.
  void Post(CollectiveCall call, DoneCallback done);

  // It leaves once the rounds that all its peers have called are over. Neither waits.
  void Finish();
  // It leaves now. `why` follows this node's name in the error that all get.
  void Abandon(std::string_view why);

  const Event& left() const { return left_; }

  // In Gbit/s, if a round has been large enough to show it.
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
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
  Poller* poller_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Until the worker has left.
  std::optional<double> bandwidth_ ABSL_GUARDED_BY(mutex_);

  std::thread thread_;
};

}  // namespace rowfleet::collective
