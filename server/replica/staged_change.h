#pragma once

#include <optional>
#include <thread>

#include "net/rpc/typed_call.h"
#include "rowfleet/v1/peer.pb.h"
#include "server/runtime/server_context.h"
#include "server/storage/shard.h"

namespace rowfleet {

// Prepares a change of the catalogue as a mutation that the shard cannot fail to apply. Allocating
// and filling a table is slow, so it has a thread of its own, and the log goes on. If no thread
// can be started, the constructor does the work. Thread-safe.
class StagedChange {
 public:
  // `shard` and `server` must outlive this object. The shard's tables and policies must not change
  // until Await() has given a result, or Cancel() has returned.
  StagedChange(v1::Change change, const Shard& shard, ServerContext& server);
  ~StagedChange();

  const v1::Change& change() const { return change_; }

  bool IsDone() const { return done_.IsSet(); }

  // Waits for the mutation. The result is empty if the change needs none.
  absl::StatusOr<std::optional<Mutation>> Await(const WaitLimit& limit) const;

  // Cancels the work, and returns once it no longer reads the shard.
  void Cancel();

 private:
  const v1::Change change_;
  absl::StatusOr<std::optional<Mutation>> result_;  // Set before `done_`.
  Event cancelled_;
  Event done_;
  std::thread thread_;
};

}  // namespace rowfleet
