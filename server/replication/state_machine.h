#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/replication/transport/log_payload.h"

namespace rowfleet {

// The state that a ReplicatedLog keeps equal on all copies. One thread at a time calls
// the first five methods, in log order. They are the actions of the same names in
// protocol/actions.h.
class StateMachine {
 public:
  // Why a copy could not do what the others will have done.
  enum class Fault {
    kNone,
    kLacksChange,  // A catalogue change is missing, which the other partitions have made.
    kLacksWrite,
  };

  struct Result {
    absl::Status status;  // The same on every copy, unless there is a fault.
    Fault fault = Fault::kNone;
  };

  struct Snapshot {
    LogPayloadPtr piece;
    bool last;
  };

  // The log hands over about so many bytes of entries at once, if it has them. That is enough for
  // every core to have a share, and the first of them does not wait long.
  static constexpr size_t kBatchBytes = 8 << 20;

  virtual ~StateMachine() = default;

  // Has the effect of applying each in turn, and gives a result for each.
  virtual std::vector<Result> Apply(std::span<const LogPayload* const> entries) = 0;

  virtual absl::StatusOr<Snapshot> Capture(const replication::Marker& marker) = 0;

  // Returns whether the state is now complete.
  virtual absl::StatusOr<bool> Install(const LogPayload& piece) = 0;

  // Entries do nothing from now until the first piece is installed.
  virtual void Wipe() = 0;

  // Whether applying the entry now takes less time than handing it to another thread.
  virtual bool IsQuick(const LogPayload& entry) = 0;

  // Any thread may call the last two, with the log's mutex held.

  // Whether work that an entry has started, and that a later entry would wait for, is still
  // running.
  virtual bool IsPreparing() const = 0;

  // Lets other processes read the state until `expiry`, a LeaseTime(), and no longer.
  virtual void SetLease(Time expiry) = 0;
};

}  // namespace rowfleet
