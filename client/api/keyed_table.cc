// The calls of Table that are about keys.
#include <algorithm>
#include <cstring>
#include <limits>

#include "base/status.h"
#include "client/api/client_core.h"
#include "rowfleet/table.h"

namespace rowfleet {

absl::StatusOr<int64_t> Table::Size() const {
  if (!keyed()) return rows();
  Operation operation{Operation::Kind::kCountKeys, handle_};
  RF_RETURN_IF_ERROR(core_->Run({&operation, 1}));
  return operation.count;
}

Table Table::WithMissing(Missing missing) const {
  auto handle = std::make_shared<TableHandle>(*handle_);
  handle->missing = missing;
  return {core_, std::move(handle)};
}

absl::Status Table::Contains(Ids keys, const MutableTensorView& found) const {
  Operation operation{Operation::Kind::kContains, handle_, keys, found.data()};
  operation.status = CheckRows(found, std::ssize(keys), DType::kBool, Shape{0});
  return core_->Run({&operation, 1});
}

absl::Status Table::Erase(Ids keys) const {
  Operation operation{Operation::Kind::kErase, handle_, keys};
  return core_->Run({&operation, 1});
}

absl::Status Table::Scan(const ScanVisitor& visit, const ScanOptions& options) const {
  for (ScanCursor cursor; !cursor.done;) RF_RETURN_IF_ERROR(ScanPiece(cursor, visit, options));
  return absl::OkStatus();
}

absl::Status Table::ScanPiece(ScanCursor& cursor, const ScanVisitor& visit,
                              const ScanOptions& options) const {
  const int partitions = policy().partitions();
  if (options.piece_keys < 1) {
    return InvalidArgument("scan of ", Quote(name()), ": a piece must have 1 key or more, not ",
                           options.piece_keys);
  }
  if (!cursor.done && (cursor.partition < 0 || cursor.partition >= partitions))
    return InvalidArgument("scan of ", Quote(name()), ": the cursor is of another fleet");
  while (!cursor.done) {
    Inquiry inquiry{.only_partition = cursor.partition};
    v1::RowsRequest::Scan& scan = *inquiry.header.mutable_scan();
    scan.set_cursor(cursor.position);
    scan.set_limit(std::min<int64_t>(options.piece_keys, std::numeric_limits<uint32_t>::max()));
    scan.set_with_rows(options.with_rows);
    Operation operation = Operation::Inquire(Operation::Kind::kScan, handle_, inquiry);
    RF_RETURN_IF_ERROR(core_->Run({&operation, 1}));

    const Inquiry::Reply& reply = inquiry.replies[cursor.partition];
    const size_t count = reply.header.count();
    const size_t row_bytes = options.with_rows ? handle_->row_bytes() : 0;
    if (reply.rows.size() != count * (sizeof(int64_t) + row_bytes))
      return Internal("a reply has ", reply.rows.size(), " bytes for ", count, " keys");
    cursor.position = reply.header.next_cursor();
    if (cursor.position == 0) cursor.done = ++cursor.partition == partitions;
    if (count == 0) continue;
    std::vector<int64_t> keys(count);
    std::memcpy(keys.data(), reply.rows.data(), count * sizeof(int64_t));
    Shape rows_shape = shape();
    rows_shape[0] = options.with_rows ? std::ssize(keys) : 0;
    return visit(keys,
                 TensorView(reply.rows.data() + count * sizeof(int64_t), dtype(), rows_shape));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
