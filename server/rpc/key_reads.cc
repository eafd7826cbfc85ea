#include "server/rpc/key_reads.h"

#include <algorithm>
#include <cstring>

#include "server/storage/keyed_row_store.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::vector<std::byte>> ScanKeys(Shard& shard, const v1::RowsRequest::Scan& scan,
                                                const ResolvedRows& target,
                                                ReplyWriter::Header& header) {
  const int64_t slots = target.table->store->size();
  if (scan.cursor() >= static_cast<uint64_t>(slots)) return std::vector<std::byte>();
  const size_t row_bytes = scan.with_rows() ? target.spec().row_bytes() : 0;
  RowRange piece = RowRange::Piece(static_cast<int64_t>(scan.cursor()), slots,
                                   sizeof(int64_t) + row_bytes, kMaxChunkBytes);
  if (scan.limit() > 0) piece.count = std::min<int64_t>(piece.count, scan.limit());
  std::vector<std::byte> bytes(piece.count * (sizeof(int64_t) + row_bytes));
  std::byte* const rows = bytes.data() + piece.count * sizeof(int64_t);
  RF_ASSIGN_OR_RETURN(
      const std::vector<int64_t> keys,
      shard.CopyRange(*target.table, target.array, piece, scan.with_rows() ? rows : nullptr));
  const std::span<const std::byte> key_bytes = std::as_bytes(std::span(keys));
  std::ranges::copy(key_bytes, bytes.begin());
  std::memmove(bytes.data() + key_bytes.size(), rows, keys.size() * row_bytes);
  bytes.resize(key_bytes.size() + keys.size() * row_bytes);
  header.set_count(std::ssize(keys));
  header.set_next_cursor(piece.end() < slots ? piece.end() : 0);
  return bytes;
}

}  // namespace

absl::StatusOr<size_t> ServeKeyRead(const PrimaryLease& lease, const WaitLimit& limit,
                                    const ReceivedRequest& request, const ResolvedRows& target,
                                    ReplyWriter& replies) {
  RF_RETURN_IF_ERROR(target.table->CheckKeyed());
  ReplyWriter::Header header;
  std::vector<std::byte> bytes;
  if (request.header.operation() == v1::RowsRequest::OPERATION_CONTAINS) {
    bytes.resize(target.ids.size());
    RF_RETURN_IF_ERROR(lease.shard().Contains(*target.table, target.ids, bytes.data()));
  } else if (request.header.operation() == v1::RowsRequest::OPERATION_SCAN) {
    RF_ASSIGN_OR_RETURN(bytes, ScanKeys(lease.shard(), request.header.scan(), target, header));
  } else {
    // During a write the count passes through values that it has neither before nor after.
    lease.shard().BetweenMutations(
        [&] { header.set_count(target.table->store->keyed()->key_count()); });
  }
  RF_RETURN_IF_ERROR(lease.Confirm(limit));
  replies.SendInParts(header, bytes, request.header.reply_bytes());
  return bytes.size();
}

}  // namespace rowfleet
