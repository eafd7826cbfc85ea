#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/replica/rows_request.h"
#include "server/replication/transport/log_payload.h"

namespace rowfleet {

namespace v1 {
class LogEntry_Write;
}  // namespace v1

absl::StatusOr<StepTicket> TicketOf(const v1::RowsRequest::Header& header);

// A request that changes a shard, as an entry whose rows stay where they arrived. Once packed it is
// also that entry's parcel in the log.
class ValidatedWrite : public LogPayload {
 public:
  // A push, an assign, or the withdrawal from a step.
  static absl::StatusOr<std::shared_ptr<ValidatedWrite>> Check(ReceivedRequest request,
                                                               ResolvedRows target,
                                                               MemoryBudget& budget);

  // On a backup. It fails only where applying the entry fails on the primary.
  static absl::StatusOr<std::shared_ptr<ValidatedWrite>> Unpack(const v1::LogEntry_Write& write,
                                                                const LogPayload& payload,
                                                                const Shard& shard,
                                                                MemoryBudget& budget);

  void Pack(std::optional<CustomHandlerResult> code);

  // Once only. What is left is the parcel, which the log may keep for a while.
  Shard::Applied ApplyTo(Shard& shard) const;

  const Mutation& entry() const { return entry_; }
  TableId table() const { return target_.table->id; }

 private:
  using Reserver = std::function<absl::StatusOr<MemoryBudget::Reservation>(uint64_t bytes)>;

  absl::Status MakeEntry(const Reserver& reserve);
  absl::Status MakeOffer(const Reserver& reserve);
  void PointAtValues();

  ReceivedRequest request_;
  ResolvedRows target_;
  std::vector<const std::byte*> values_;
  std::vector<Buffer> joined_values_;  // Those that arrived in two pieces.
  mutable Mutation entry_;
  std::optional<CustomHandlerResult> code_;
};

}  // namespace rowfleet
