// ValidatedWrite is a client's write once it has passed every check. It holds the Mutation, whose
// rows stay in the frames in which they arrived. After Pack() it is also the payload of the write's
// log entry, so that the primary forwards those bytes without copying them.
//
// Threads: it has no lock. The stream's thread makes and packs it. After that its payload is only
// read, and one thread applies its mutation.
//
// Invariant: a backup unpacks the same mutation that the primary applies.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/replica/rows_request.h"
#include "server/replication/transport/log_payload.h"
#include "server/runtime/server_context.h"

namespace rowfleet {

namespace v1 {
class LogEntry_Write;
}  // namespace v1

absl::StatusOr<StepTicket> TicketOf(const v1::RowsRequest::Header& header);

class ValidatedWrite : public LogPayload {
 public:
  // Validates a push, an assign, an erase, or the withdrawal from a step, on the primary. It also
  // takes the memory for the new keys of a keyed table.
  static absl::StatusOr<std::shared_ptr<ValidatedWrite>> Check(ReceivedRequest request,
                                                               ResolvedRows target,
                                                               ServerContext& server);

  // The primary's own erase, of those of `keys` that have expired when it is applied.
  static absl::StatusOr<std::shared_ptr<ValidatedWrite>> Expire(const Shard::TablePtr& table,
                                                                std::vector<int64_t> keys,
                                                                ServerContext& server);

  // Rebuilds the write from its log entry, on a backup. It fails only where applying the entry
  // fails on the primary.
  static absl::StatusOr<std::shared_ptr<ValidatedWrite>> Unpack(v1::LogEntry_Write write,
                                                                const LogPayload& payload,
                                                                const Shard& shard,
                                                                ServerContext& server);

  // Sets what the table's custom push handler has made of the write, or that it has no such
  // handler.
  void SetCustomResult(std::optional<CustomHandlerResult> result) {
    custom_result_ = std::move(result);
  }

  // Fills in the log payload.
  void Pack();

  // The write as Shard takes it.
  Shard::Change AsChange(const ShardTable* expected = nullptr) const {
    return {&mutation_, custom_result_ ? &*custom_result_ : nullptr, expected};
  }

  // Call this once the mutation has been applied. It frees all but the payload, which the log may
  // keep for a while.
  void DropMutation() const {
    mutation_ = {};
    values_ = {};
  }

  bool goes_through_handler() const;
  bool is_reduced() const { return request_.reduction.has_value(); }
  // The table as it was when the write was checked.
  const Shard::TablePtr& checked_table() const { return target_.table; }
  const Mutation& mutation() const { return mutation_; }
  TableId table() const { return target_.table->id; }

 private:
  // Only the primary may refuse a write for want of memory.
  enum class Copy { kPrimary, kBackup };

  absl::Status MakeMutation(Copy copy, ServerContext& server);
  absl::Status MakeStepMutation(Copy copy, ServerContext& server, RoomClaim room);
  absl::Status CheckValues() const;
  // With `is_kept`, the values outlive this object.
  RowValues TakeValues(BufferPool& buffers, bool is_kept) const;

  ReceivedRequest request_;
  ResolvedRows target_;
  int64_t unix_ms_ = 0;
  bool only_expired_ = false;
  mutable RowValues values_;
  mutable Mutation mutation_;
  std::optional<CustomHandlerResult> custom_result_;
};

}  // namespace rowfleet
