#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/log/parcel.h"
#include "server/rows_request.h"

namespace rowfleet {

namespace v1 {
class LogEntry_Write;
}  // namespace v1

absl::StatusOr<StepTicket> TicketOf(const v1::RowsRequest::Header& header);

// A request that changes a shard, as an entry whose rows stay where they arrived. Once packed it is
// also that entry's parcel in the log.
class CheckedWrite : public Parcel {
 public:
  // A push, an assign, or the withdrawal from a step.
  static absl::StatusOr<std::shared_ptr<CheckedWrite>> Check(Request request, Target target,
                                                             MemoryBudget& budget);

  // On a backup. It fails only where applying the entry fails on the primary.
  static absl::StatusOr<std::shared_ptr<CheckedWrite>> Unpack(const v1::LogEntry_Write& write,
                                                              const Parcel& parcel,
                                                              const Shard& shard, int partition,
                                                              MemoryBudget& budget);

  void Pack(std::optional<CodeOutcome> code);

  // Once only. What is left is the parcel, which the log may keep for a while.
  Shard::Applied ApplyTo(Shard& shard) const;

  const Entry& entry() const { return entry_; }
  TableId table() const { return target_.table->id; }

 private:
  using Reserver = std::function<absl::StatusOr<MemoryBudget::Reservation>(uint64_t bytes)>;

  absl::Status MakeEntry(const Reserver& reserve);
  absl::Status MakeOffer(const Reserver& reserve);
  void PointAtValues();

  Request request_;
  Target target_;
  std::vector<const std::byte*> values_;
  std::vector<Buffer> joined_values_;  // Those that arrived in two pieces.
  mutable Entry entry_;
  std::optional<CodeOutcome> code_;
};

}  // namespace rowfleet
