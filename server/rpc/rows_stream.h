// Reading requests from a Rows.Exchange stream, and writing replies to it.
#pragma once

#include <functional>
#include <optional>

#include "net/rpc/rpc_server.h"
#include "server/replica/rows_request.h"
#include "server/storage/repeat_reducer.h"

namespace rowfleet {

// Gives null if there is no such table.
using TableFinder = std::function<Shard::TablePtr(TableId)>;

// Puts the messages of each request together. No part of a request is applied before it is whole. A
// long write of repeated ids is reduced as it arrives, where its table allows that.
class RequestAssembler {
 public:
  // `budget` must outlive this object.
  RequestAssembler(MemoryBudget& budget, TableFinder find_table)
      : budget_(budget), find_table_(std::move(find_table)) {}

  // Gives the request if `frame` was its last message.
  absl::StatusOr<std::optional<ReceivedRequest>> Add(InFrame frame);

  bool is_within_request() const { return request_.has_value(); }

 private:
  void Keep(InFrame frame, const RequestView& part, bool more);

  MemoryBudget& budget_;
  const TableFinder find_table_;
  std::optional<ReceivedRequest> request_;
  std::unique_ptr<RepeatReducer> reducer_;
  size_t bytes_ = 0;
};

// The most bytes of rows in one reply, given what a request has asked for.
inline size_t ReplyBytesFor(size_t asked) {
  return asked == 0 ? kDefaultChunkBytes : std::min(asked, kMaxChunkBytes);
}

// Writes the replies of one stream.
class ReplyWriter {
 public:
  using Header = v1::RowsReply::Header;

  // `stream` and `buffers` must outlive this object.
  ReplyWriter(ServerStream& stream, BufferPool& buffers) : stream_(stream), buffers_(buffers) {}

  // False once the caller is gone.
  bool open() const { return open_; }

  BufferPool& buffers() const { return buffers_; }

  // The next reply names the ring.
  void OfferRing(uint64_t name) { unnamed_ring_ = name; }

  // See ServerStream.
  void WillWait() { stream_.WillWait(); }

  RowsDraft Draft(Header header, size_t row_bytes) {
    header.set_ring(std::exchange(unnamed_ring_, 0));
    return DraftRowsMessage(header, 0, row_bytes, buffers_);
  }

  void Send(RowsDraft reply) { open_ = stream_.Write(std::move(reply.frame)); }

  // Sends `rows` in as many replies as a request's `reply_bytes` calls for, each with the header.
  // If that says `more`, so does the last of them.
  void SendInParts(Header header, std::span<const std::byte> rows, size_t reply_bytes);

  // A reply with no rows.
  void Send(const absl::Status& status, Header header = {});

 private:
  ServerStream& stream_;
  BufferPool& buffers_;
  bool open_ = true;
  uint64_t unnamed_ring_ = 0;
};

}  // namespace rowfleet
