// Reading requests from a Rows.Exchange stream, and writing replies to it.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "net/rpc/rpc_server.h"
#include "server/replica/rows_request.h"

namespace rowfleet {

// Gives null if there is no such table.
using TableFinder = std::function<Shard::TablePtr(TableId)>;

// Reads all the messages of the next request. It gives nothing if the stream ends, even within a
// request, so no part of such a request is applied. A long write of repeated ids is reduced as it
// arrives, where its table allows that.
absl::StatusOr<std::optional<ReceivedRequest>> ReadRequest(ServerStream& stream,
                                                           MemoryBudget& budget,
                                                           const TableFinder& find_table);

// The most bytes of rows in one reply, given what a request has asked for.
inline size_t ReplyBytesFor(size_t asked) {
  return asked == 0 ? kDefaultChunkBytes : std::min(asked, kMaxChunkBytes);
}

// Writes the replies of one stream. Only one thread may send at a time.
class ReplyWriter {
 public:
  using Header = v1::RowsReply::Header;

  // `stream` and `buffers` must outlive this object.
  ReplyWriter(ServerStream& stream, BufferPool& buffers) : stream_(stream), buffers_(buffers) {}

  // False once the caller is gone, or has had its last reply.
  bool open() const { return open_; }

  BufferPool& buffers() const { return buffers_; }

  RowsDraft Draft(const Header& header, size_t row_bytes) const {
    return DraftRowsMessage(header, 0, row_bytes, buffers_);
  }

  void Send(RowsDraft reply) { open_ = stream_.Write(std::move(reply.frame)); }

  // Sends `rows` in as many replies as a request's `reply_bytes` calls for, each with the header.
  // If that says `more`, so does the last of them.
  void SendInParts(Header header, std::span<const std::byte> rows, size_t reply_bytes);

  // A reply with no rows.
  void Send(const absl::Status& status, Header header = {});

  // Sends a last reply, which tells the caller to send its unanswered requests again on another
  // stream.
  void SendLast(const absl::Status& status) {
    Send(status);
    open_ = false;
  }

 private:
  ServerStream& stream_;
  BufferPool& buffers_;
  std::atomic<bool> open_ = true;
};

}  // namespace rowfleet
