#pragma once

#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "client/groups/rendezvous.h"

namespace rowfleet {

// An averager's own copy of some tensors.
struct AveragedState {
  std::vector<ReceivedTensor> tensors;
  uint64_t layout = 0;
  int64_t rounds = 0;
};

// Offers the latest mean to latecomers, from a thread of its own. Thread-safe.
//
// It is sent as a broadcast from peer 0, of its tensors and then its rounds.
class StateProvider {
 public:
  // `client` outlives it. It does not serve a fetch that has the same `owner`.
  StateProvider(ClientCore& client, std::string key, uint64_t owner, NodeOptions node,
                std::shared_ptr<AveragedState> first);
  ~StateProvider();

  // Gives the one before, if nobody is reading that. Neither changes while it is offered.
  std::shared_ptr<AveragedState> Replace(std::shared_ptr<AveragedState> state);

 private:
  // It waits for a latecomer, and not for the transfer, so that a crowd of them all find it.
  absl::Status ServeOne();
  void DropFinished();
  void Describe(v1::MeetRequest& request);

  ClientCore& client_;
  const std::string key_;
  const uint64_t owner_;
  const NodeOptions node_;
  Event stopped_;
  Mutex mutex_;
  std::shared_ptr<AveragedState> state_ ABSL_GUARDED_BY(mutex_);
  std::multiset<const AveragedState*> being_sent_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<collective::Communicator>>
      communicators_;  // Only the thread uses them.
  std::thread thread_;
};

}  // namespace rowfleet
