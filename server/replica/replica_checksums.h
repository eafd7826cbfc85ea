#pragma once

#include <deque>

#include "net/rpc/typed_call.h"
#include "rowfleet/v1/peer.pb.h"
#include "server/replication/transport/log_payload.h"

namespace rowfleet {

// One copy's sums in the last few runs of Peer.Verify. Thread-safe.
class ReplicaChecksums {
 public:
  void Begin(uint64_t run);

  // Add() sums a piece of a snapshot. Add() and End() ignore a run that has not begun on this copy.
  void Add(uint64_t run, v1::Checksums::Range range, const LogPayload& piece);
  void End(uint64_t run);

  absl::StatusOr<v1::Checksums> Await(uint64_t run, const WaitLimit& limit);

 private:
  struct Run {
    uint64_t id;
    v1::Checksums sums = {};
    bool ended = false;
  };

  Run* Find(uint64_t run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  CondVar ended_;
  std::deque<Run> runs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
