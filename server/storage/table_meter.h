#pragma once

#include "net/wire/traffic_meter.h"
#include "rowfleet/v1/rows.pb.h"

namespace rowfleet {

// A table's meter has the keys of RowsRequest.Operation, and this one.
inline constexpr uint64_t kSameHostPullKey = v1::RowsRequest::Operation_ARRAYSIZE;

// One request, on its way to its table's meter.
struct MeteredRequest {
  void Finish(const absl::Status& status) const {
    if (!v1::RowsRequest::Operation_IsValid(operation)) return;
    if (status.ok()) return meter->Count(operation, began, rows, bytes);
    v1::Traffic failure;
    failure.set_errors(1);
    meter->Add(operation, failure);
  }

  std::shared_ptr<Meter> meter;
  v1::RowsRequest::Operation operation;
  Time began;
  uint64_t rows;
  uint64_t bytes;
};

}  // namespace rowfleet
