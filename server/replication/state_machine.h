#pragma once

#include "absl/status/statusor.h"
#include "server/replication/transport/log_payload.h"

namespace rowfleet {

// The state that a ReplicatedLog keeps equal on all copies. Only the log's applier thread calls
// the first four methods, in log order. They are the actions of the same names in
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

  virtual ~StateMachine() = default;

  virtual Result Apply(const LogPayload& entry) = 0;

  virtual absl::StatusOr<Snapshot> Capture(const replication::Marker& marker) = 0;

  // Returns whether the state is now complete.
  virtual absl::StatusOr<bool> Install(const LogPayload& piece) = 0;

  // Entries do nothing from now until the first piece is installed.
  virtual void Wipe() = 0;

  // Any thread may call the last two, with the log's mutex held.

  // Whether work that an entry has started, and that a later entry would wait for, is still
  // running.
  virtual bool IsPreparing() const = 0;

  // Lets other processes read the state until `expiry`, a LeaseTime(), and no longer.
  virtual void SetLease(Time expiry) = 0;
};

}  // namespace rowfleet
