// What one request says on the wire, and what its replies do to its operation.
#pragma once

#include <cstddef>
#include <cstdint>

#include "client/operation/partition_request.h"
#include "net/wire/rows_codec.h"
#include "rowfleet/v1/control.pb.h"

namespace rowfleet {

// The header of chunk `chunk` of a share's `chunks`, but for `acknowledged` and `more`.
v1::RowsRequest::Header RequestHeader(const Operation& operation, const v1::SessionReply& welcome,
                                      uint32_t chunk, uint32_t chunks, size_t chunk_bytes);

// Copies a reply's rows to `targets` of the operation's `out`, widening them if they were cast.
// `received` counts the bytes that the request has put there. An error if the reply does not fit.
absl::Status TakeRows(const ReplyView& reply, const Operation& operation,
                      std::span<const Position> targets, size_t& received);

// Notes the last reply to a request.
void TakeResult(const v1::RowsReply::Header& header, int partition, Operation& operation);

}  // namespace rowfleet
