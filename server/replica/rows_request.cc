#include "server/replica/rows_request.h"

#include "base/status.h"
#include "kernels/repeat_index.h"

namespace rowfleet {

absl::StatusOr<ResolvedRows> Resolve(const ReceivedRequest& request, const Shard::TablePtr& table) {
  if (request.reduction && request.reduction->table.lock() != table) {
    return ReducedForOtherHandlerError();
  }
  PieceReader reader(request.ids);
  const size_t bytes = reader.remaining();
  if (bytes % sizeof(int64_t) != 0 || bytes / sizeof(int64_t) >= RepeatIndex::kEnd) {
    return InvalidArgument("ids are 8 bytes each and fewer than 2^32, and there are ", bytes,
                           " bytes");
  }
  ResolvedRows target{table, {}, std::vector<int64_t>(bytes / sizeof(int64_t))};
  reader.CopyTo(reinterpret_cast<std::byte*>(target.ids.data()), bytes);
  RF_ASSIGN_OR_RETURN(target.array,
                      table->FindArray(request.header.state(), request.header.row_bytes()));
  RF_ASSIGN_OR_RETURN(target.rows, table->store->Resolve(target.ids));
  return target;
}

absl::Status CheckBytesPerId(const ReceivedRequest& request, const ResolvedRows& target,
                             size_t bytes) {
  const size_t given = TotalBytes(request.rows);
  if (given % bytes == 0 && given / bytes == target.ids.size()) return absl::OkStatus();
  return InvalidArgument("there are ", target.ids.size(), " ids, a row is ", bytes,
                         " bytes, and there are ", given, " bytes of rows");
}

}  // namespace rowfleet
