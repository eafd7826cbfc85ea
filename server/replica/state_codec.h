// State as the messages of state.proto, for another copy to take up.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "rowfleet/v1/state.pb.h"
#include "server/control/membership.h"
#include "server/storage/dedup_table.h"
#include "server/storage/sync_step_buffer.h"

namespace rowfleet {

v1::Outcome ToProto(const absl::Status& status);
absl::Status FromProto(const v1::Outcome& outcome);
JoinRequest FromProto(const v1::Join& join);

struct Images {
  static v1::LedgerImage Of(const DedupTable& dedup_table);
  static DedupTable Restore(const v1::LedgerImage& image);

  // The chunks' rows are not in the image. They go to `save`, and come from `load` in that order.
  static v1::StepsImage Of(const SyncStepBuffer& steps,
                           const std::function<void(const BufferedRows&)>& save);
  static SyncStepBuffer Restore(const v1::StepsImage& image,
                                const std::function<std::shared_ptr<const BufferedRows>()>& load);

  // Restored, every client is without a connection, as if it had lost that at `cut`.
  static v1::MembersImage Of(const Membership& membership);
  static Membership Restore(const v1::MembersImage& image, Time cut);

 private:
  static v1::JobImage Of(const Job& job);
  static Job Restore(const v1::JobImage& image);
};

}  // namespace rowfleet
