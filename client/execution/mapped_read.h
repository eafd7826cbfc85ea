// Serving a read from the shared memory of a shard on this host.
#pragma once

#include <optional>

#include "client/operation/partition_request.h"
#include "net/shm/segment.h"

namespace rowfleet {

// Whether shared memory could serve an operation of this kind at all.
bool IsMappable(const Operation& operation);

// The size of the partition's segment. Only its server knows that of a keyed table.
std::optional<size_t> SegmentBytesOf(const Operation& operation, int partition);

// Whether the operation wants what the segment holds, with no pull handler applied.
bool CanServeFromSegment(const Segment& segment, const Operation& operation);

// Fills the request's rows of the operation's output. If it gives false, they must be asked of the
// server instead.
[[nodiscard]] bool ReadMapped(const Segment& segment, const PartitionRequest& request,
                              int partition);

}  // namespace rowfleet
