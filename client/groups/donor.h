#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "client/groups/rendezvous.h"

namespace rowfleet {

// An averager's own copy of some tensors.
struct Mean {
  std::vector<ReceivedTensor> tensors;
  uint64_t layout = 0;
  int64_t rounds = 0;
};

// Offers the latest mean to latecomers, from a thread of its own. Thread-safe.
//
// It is sent as a broadcast from peer 0, of its tensors and then its rounds.
class Donor {
 public:
  // `client` outlives it.
  Donor(ClientCore& client, std::string key, NodeOptions node, std::shared_ptr<Mean> first);
  ~Donor() { Stop(); }

  // Gives what it was offering.
  std::shared_ptr<Mean> Stop();

  // Gives the one before, if nobody is reading that. Neither changes while it is offered.
  std::shared_ptr<Mean> Replace(std::shared_ptr<Mean> mean);

 private:
  absl::Status ServeOne();
  void Describe(v1::MeetRequest& request);

  ClientCore& client_;
  const std::string key_;
  const NodeOptions node_;
  Event stopped_;
  Mutex mutex_;
  std::shared_ptr<Mean> mean_ ABSL_GUARDED_BY(mutex_);
  const Mean* being_sent_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::thread thread_;
};

}  // namespace rowfleet
