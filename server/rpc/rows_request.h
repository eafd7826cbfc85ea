// One request of a Rows.Exchange stream: reading it, finding what it names, and answering it.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "net/rpc/rpc_server.h"
#include "net/wire/rows_codec.h"
#include "server/storage/shard.h"

namespace rowfleet {

// A request, over all its messages.
struct ReceivedRequest : RequestView {
  std::vector<InFrame> frames;
  size_t held_bytes = 0;
  size_t working_bytes = 0;  // What applying it will take on top.
  std::vector<MemoryBudget::Reservation> reservations;
  absl::Status refusal;  // Set if it was too large to hold.
};

// Nothing if the stream ends, even within an entry: no part of that is applied.
absl::StatusOr<std::optional<ReceivedRequest>> ReadRequest(ServerStream& stream,
                                                           MemoryBudget& budget);

// What a request names, once that has been checked.
struct ResolvedRows {
  Shard::TablePtr table;
  RowArray array;
  std::vector<int64_t> ids;
  std::vector<LocalRow> rows = {};
};

absl::StatusOr<ResolvedRows> Resolve(const ReceivedRequest& request, const Shard::TablePtr& table,
                                     int partition);

// An error unless the request has `bytes` of `rows` for each of its ids.
absl::Status CheckBytesPerId(const ReceivedRequest& request, const ResolvedRows& target,
                             size_t bytes);

// One thread sends at a time.
class ReplyWriter {
 public:
  using Header = v1::RowsReply::Header;

  // Both outlive it.
  ReplyWriter(ServerStream& stream, BufferPool& buffers) : stream_(stream), buffers_(buffers) {}

  // False once the caller is gone, or has had its last reply.
  bool open() const { return open_; }

  BufferPool& buffers() const { return buffers_; }

  RowsDraft Draft(const Header& header, size_t row_bytes) const {
    return DraftRowsMessage(header, 0, row_bytes, buffers_);
  }

  void Send(RowsDraft reply) { open_ = stream_.Write(std::move(reply.frame)); }

  // A reply with no rows.
  void Send(const absl::Status& status, Header header = {});

  // One that tells the caller to send all again, on another stream.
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
