// Decides what work a server takes on when the machine is short of threads, descriptors or memory.
// All that a client or a call is taken to cost is in admission.cc.
//
// A server gives up work in this order: new tables, new clients, the calls of the clients that it
// has, and clients that return after a failover. Its own work, which is replication, the
// controller's calls, status and health, is never refused, and a reserve is kept for it. Clients
// cost no threads: short of those, their calls only wait longer for their turn.
//
// Threads: thread-safe.
//
// Invariants: it goes by what the system reports, so it recovers by itself, and allows for other
// processes under the same limit. One client is always admitted, so a table can be deleted.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "base/system_limits.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

// What a server keeps for its own work. Under a small limit it keeps less: see Headroom::Share().
struct Reserve {
  // For a server of this fleet. The defaults are for a coordinator.
  static Reserve For(const FleetConfig& fleet);

  int threads = 16;
  int descriptors = 24;
  uint64_t memory = 0;  // In bytes, beside SystemMemory::margin().
};

enum class Demand {
  kCall,             // A client's call.
  kNewClient,        // A session that joins, with the calls that it is going to make.
  kReturningClient,  // A session that resumes.
  kThread,           // A thread for the work of clients.
  kTable,            // A table that has just taken its memory and descriptors.
};

class Admission {
 public:
  // What was admitted counts until this is destroyed. The Admission must outlive it.
  using Ticket = std::shared_ptr<void>;

  // `root` is where /proc and /sys are looked for.
  explicit Admission(const Reserve& reserve, std::string root = "")
      : reserve_(reserve), root_(std::move(root)) {}

  // Whether a call of this method is a Demand::kCall. A session's handler asks for itself.
  static bool IsClientCall(std::string_view path);

  // `is_from_reserve` says whether the caller's connection took a descriptor of the reserve. A
  // refusal is RESOURCE_EXHAUSTED, and names the limit.
  absl::StatusOr<Ticket> Admit(Demand demand, bool is_from_reserve);

 private:
  struct Load {
    int64_t clients = 0;
    int64_t calls = 0;  // Sessions too.
  };

  absl::Status CheckThreads() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MeasureThreads(Duration max_age) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Check(Demand demand, bool is_from_reserve) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Count(Demand demand, int change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Reserve reserve_;
  const std::string root_;
  Mutex mutex_;
  Load load_ ABSL_GUARDED_BY(mutex_);
  Time measured_ ABSL_GUARDED_BY(mutex_);
  Clock::duration time_to_measure_ ABSL_GUARDED_BY(mutex_) = {};
  Headroom threads_ ABSL_GUARDED_BY(mutex_);  // As measured, less what has been admitted since.
  Time next_warning_ ABSL_GUARDED_BY(mutex_);
};

// Whether a server refused a call or a session for want of room, so that nothing of it was done and
// the same call may succeed later.
bool IsAtLimit(const absl::Status& status);

}  // namespace rowfleet
