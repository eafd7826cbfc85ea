#include "server/rpc/rows_reads.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "base/system_memory.h"
#include "net/wire/rows_codec.h"
#include "server/storage/custom_handler_runner.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

// The rows of a request's replies, made a few at a time.
class Output {
 public:
  Output(const PrimaryLease& lease, const WaitLimit& limit, const ResolvedRows& target,
         bool missing_as_zeros)
      : lease_(lease),
        limit_(limit),
        shard_(lease.shard()),
        target_(target),
        missing_as_zeros_(missing_as_zeros),
        whole_(target.spec().PlainLookup(target.rows, nullptr)) {}

  absl::Status Pool(const ReceivedRequest& request) {
    const DType dtype = target_.spec().dtype;
    if (!IsFloating(dtype)) {
      return InvalidArgument("pooling needs a floating-point table, not ", NameOf(dtype));
    }
    RF_RETURN_IF_ERROR(CheckBytesPerId(request, target_, sizeof(BagTerm)));
    std::vector<BagTerm> terms(target_.ids.size());
    PieceReader(request.rows)
        .CopyTo(reinterpret_cast<std::byte*>(terms.data()), terms.size() * sizeof(BagTerm));
    for (size_t i = 0; i < terms.size(); ++i) {
      weights_.push_back(terms[i].weight);
      if (i + 1 == terms.size() || terms[i + 1].bag != terms[i].bag) bag_ends_.push_back(i + 1);
    }
    whole_.bag_ends = bag_ends_;
    whole_.out_dtype = ExactDType(dtype);
    return absl::OkStatus();
  }

  void UsePullHandler() {
    const PullRule& rule = target_.table->pull_rule;
    if (rule.expression != nullptr) whole_.program = &rule.expression->program;
    // A sum may be far past what float16 holds, even where every row and their mean are not.
    if (rule.wire_dtype && !whole_.pools()) whole_.out_dtype = *rule.wire_dtype;
    runs_custom_handler_ = rule.custom;
  }

  size_t rows() const { return whole_.out_rows(); }
  size_t row_bytes() const { return whole_.out_row_bytes(); }
  DType dtype() const { return whole_.out_dtype; }

  // Writes `count` output rows, from row `first`, to `out`, which must be aligned.
  absl::Status Make(size_t first, size_t count, std::byte* out) const {
    RF_RETURN_IF_ERROR(Fetch(first, count, out));
    // The lease is confirmed after the read, because this process may have been paused, and
    // replaced, at any moment before.
    return lease_.Confirm(limit_);
  }

 private:
  absl::Status CheckWorthWaiting() const {
    RF_RETURN_IF_ERROR(limit_.Check());
    RF_RETURN_IF_ERROR(lease_.Confirm(limit_));
    return shard_.FindTable(target_.table->id).status();
  }

  absl::Status Fetch(size_t first, size_t count, std::byte* out) const {
    Lookup part = whole_;
    part.out = out;
    std::vector<Position> ends;
    if (whole_.pools()) {
      const Position begin = first == 0 ? 0 : bag_ends_[first - 1];
      for (const Position end : whole_.bag_ends.subspan(first, count)) ends.push_back(end - begin);
      part.bag_ends = ends;
      part.weights = std::span(weights_).subspan(begin, ends.back());
      part.rows = whole_.rows.subspan(begin, ends.back());
    } else {
      part.rows = whole_.rows.subspan(first, count);
    }
    const ShardTable& table = *target_.table;
    if (!runs_custom_handler_) return shard_.Gather(table, target_.array, part, IdsOf(part.rows));
    return LookUp(part, [&](std::span<const LocalRow> some, std::byte* copies) {
      RF_RETURN_IF_ERROR(shard_.Gather(table, target_.array,
                                       target_.spec().PlainLookup(some, copies), IdsOf(some)));
      return RunCustomPullHandler(table, IdsOf(some).ids, copies,
                                  [this] { return CheckWorthWaiting(); });
    });
  }

  // `some` is a part of the request's rows.
  LookupIds IdsOf(std::span<const LocalRow> some) const {
    return {std::span(target_.ids).subspan(some.data() - whole_.rows.data(), some.size()),
            missing_as_zeros_};
  }

  const PrimaryLease& lease_;
  const WaitLimit& limit_;
  Shard& shard_;
  const ResolvedRows& target_;
  const bool missing_as_zeros_;
  Lookup whole_;
  std::vector<Position> bag_ends_;
  std::vector<float> weights_;
  bool runs_custom_handler_ = false;
};

// Rows are made straight in the memory that is sent.
absl::Status SendRows(const Output& output, ReplyWriter::Header header, size_t reply_bytes,
                      ReplyWriter& replies) {
  size_t sent = 0;
  do {
    const size_t count = std::min(output.rows() - sent, reply_bytes / output.row_bytes());
    header.set_more(sent + count < output.rows());
    RowsDraft reply = replies.Draft(header, count * output.row_bytes());
    RF_RETURN_IF_ERROR(output.Make(sent, count, reply.rows));
    replies.Send(std::move(reply));
    sent += count;
  } while (replies.open() && header.more());
  return absl::OkStatus();
}

// A row that takes several replies is first copied whole, so that it cannot tear between them.
absl::Status SendLongRows(const Output& output, ReplyWriter::Header header, size_t reply_bytes,
                          ReplyWriter& replies) {
  const size_t row_bytes = output.row_bytes();
  const Buffer row = replies.buffers().Take(row_bytes);
  for (size_t i = 0; replies.open() && i < output.rows(); ++i) {
    RF_RETURN_IF_ERROR(output.Make(i, 1, row.data()));
    for (size_t sent = 0; replies.open() && sent < row_bytes; sent += reply_bytes) {
      const size_t bytes = std::min(reply_bytes, row_bytes - sent);
      header.set_more(i + 1 < output.rows() || sent + bytes < row_bytes);
      RowsDraft reply = replies.Draft(header, bytes);
      std::memcpy(reply.rows, row.data() + sent, bytes);
      replies.Send(std::move(reply));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<size_t> ServeRead(const PrimaryLease& lease, const WaitLimit& limit,
                                 const ReceivedRequest& request, const ResolvedRows& target,
                                 ReplyWriter& replies) {
  const RowsRequest::Operation operation = request.header.operation();
  Output output(lease, limit, target, request.header.missing_as_zeros());
  if (operation == RowsRequest::OPERATION_PULL_POOLED) RF_RETURN_IF_ERROR(output.Pool(request));
  if (operation != RowsRequest::OPERATION_READ) output.UsePullHandler();

  size_t reply_bytes = ReplyBytesFor(request.header.reply_bytes());
  ReplyWriter::Header header;
  if (output.dtype() != target.spec().dtype) {
    header.set_dtype(static_cast<v1::DType>(output.dtype()));
    reply_bytes =
        std::max<size_t>(reply_bytes / SizeOf(output.dtype()), 1) * SizeOf(output.dtype());
  }
  const bool is_long = output.row_bytes() > reply_bytes && output.rows() > 0;
  if (is_long && output.row_bytes() > kMaxFrameBytes) {
    // Pooling holds a stored row and its sums too.
    const bool plain = operation != RowsRequest::OPERATION_PULL_POOLED && header.dtype() == 0;
    RF_RETURN_IF_ERROR(CheckSpareMemory(output.row_bytes() * (plain ? 1 : 5)));
  }
  RF_RETURN_IF_ERROR((is_long ? SendLongRows : SendRows)(output, header, reply_bytes, replies));
  return output.rows() * output.row_bytes();
}

}  // namespace rowfleet
