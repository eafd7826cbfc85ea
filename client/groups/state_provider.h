#pragma once

#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "client/groups/rendezvous.h"

namespace rowfleet {

// An averager's own copy of a mean.
struct AveragedState {
  std::vector<ReceivedTensor> tensors;
  uint64_t layout = 0;  // The fingerprint of the tensors' shapes and dtypes.
  int64_t rounds = 0;   // How many rounds of averaging the tensors have been through.
};

// Offers an averager's latest state to latecomers, from a thread of its own. Thread-safe.
//
// Each transfer is a group of two, in which the provider is peer 0 and broadcasts the tensors
// followed by `rounds`. A state must not change while it is offered or being sent.
class StateProvider {
 public:
  // `client` must outlive this object. A fetch that has the same `owner` is never served.
  StateProvider(ClientCore& client, std::string key, uint64_t owner, NodeOptions node,
                std::shared_ptr<AveragedState> first);
  ~StateProvider();

  // Offers `state` from now on. Returns the previous state for reuse, or null if it is still being
  // sent.
  std::shared_ptr<AveragedState> Replace(std::shared_ptr<AveragedState> state);

 private:
  // Waits for a latecomer and starts its transfer. It does not wait for the transfer to end, so
  // that many latecomers at once all find an offer.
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
  // The transfers in progress. Only `thread_` uses them, until the destructor has joined it.
  std::vector<std::unique_ptr<collective::Communicator>> communicators_;
  std::thread thread_;
};

}  // namespace rowfleet
