#pragma once

#include <optional>
#include <thread>

#include "net/rpc/typed_call.h"
#include "rowfleet/v1/peer.pb.h"
#include "server/runtime/server_context.h"
#include "server/storage/shard.h"

namespace rowfleet {

// A change of the catalogue on its way to an entry that the shard cannot fail to apply. That takes
// as long as its memory does, so it has a thread of its own, and the log goes on. Thread-safe.
class StagedChange {
 public:
  // `shard` and `server` outlive it. The shard's catalogue stays as it is until this is cancelled.
  StagedChange(v1::Change change, const Shard& shard, ServerContext& server);
  ~StagedChange();

  const v1::Change& change() const { return change_; }

  // Nothing if the change needs no entry.
  absl::StatusOr<std::optional<Mutation>> Await(const WaitLimit& limit) const;

  // Returns once the shard is no longer read.
  void Cancel();

 private:
  const v1::Change change_;
  absl::StatusOr<std::optional<Mutation>> result_;  // Set before `done_`.
  Event cancelled_;
  Event done_;
  std::thread thread_;
};

}  // namespace rowfleet
