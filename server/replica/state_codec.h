// The state that a shard keeps beside its rows, as the messages of state.proto. A joining copy is
// sent them, and `rowfleet verify` compares them, so equal states must give equal messages.
#pragma once

#include <functional>
#include <memory>

#include "rowfleet/v1/state.pb.h"
#include "server/storage/dedup_table.h"
#include "server/storage/sync_step_buffer.h"

namespace rowfleet {

v1::Outcome ToProto(const absl::Status& status);
absl::Status FromProto(const v1::Outcome& outcome);

struct StateCodec {
  static v1::LedgerImage Encode(const DedupTable& dedup_table);
  static DedupTable Decode(const v1::LedgerImage& image);

  // The buffered rows are not in the message. Encode() gives each chunk to `save`, and Decode()
  // takes them from `load` in the same order.
  static v1::StepsImage Encode(const SyncStepBuffer& steps,
                               const std::function<void(const BufferedRows&)>& save);
  static SyncStepBuffer Decode(const v1::StepsImage& image,
                               const std::function<std::shared_ptr<const BufferedRows>()>& load);
};

}  // namespace rowfleet
