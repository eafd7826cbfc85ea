// A request for rows, as a primary receives it from a client and a backup from the log.
#pragma once

#include <vector>

#include "net/wire/rows_codec.h"
#include "server/storage/shard.h"

namespace rowfleet {

// A request over all of its messages. Its ids and rows stay in the frames in which they arrived.
struct ReceivedRequest : RequestView {
  std::vector<InFrame> frames;
  size_t held_bytes = 0;
  size_t working_bytes = 0;  // What applying the request will take on top of `held_bytes`.
  std::vector<MemoryBudget::Reservation> reservations;
  absl::Status refusal;  // Set if the request was too large to hold.

  // Set if a RepeatReducer has replaced the ids and rows. The write is then valid only for the
  // handlers of `table`.
  struct Reduction {
    std::weak_ptr<const ShardTable> table;
    size_t ids;  // How many there were.
  };
  std::optional<Reduction> reduction;
};

// The table, the array and the rows that a request names, once they have been checked.
struct ResolvedRows {
  const ArraySpec& spec() const { return table->store->arrays()[array]; }

  Shard::TablePtr table;
  ArrayIndex array = kValuesArray;
  std::vector<int64_t> ids;
  std::vector<LocalRow> rows = {};
};

absl::StatusOr<ResolvedRows> Resolve(const ReceivedRequest& request, const Shard::TablePtr& table);

// What a reduced write gets if its table's handlers have been set meanwhile. The client sends it
// again.
inline absl::Status ReducedForOtherHandlerError() {
  return Unavailable("the table's handlers were set while the write arrived; send it again");
}

// An error unless the request has `bytes` of `rows` for each of its ids.
absl::Status CheckBytesPerId(const ReceivedRequest& request, const ResolvedRows& target,
                             size_t bytes);

}  // namespace rowfleet
