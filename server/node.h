#pragma once

#include <memory>
#include <set>

#include "base/periodic.h"
#include "server/copy.h"

namespace rowfleet {

// One server's place in the fleet: its generation, and its copy in that. It follows the directives,
// and leaves a generation only while it holds no copy that clients may have used. Thread-safe.
class Node {
 public:
  struct Place {
    Seal seal;
    bool open = false;
    std::shared_ptr<Copy> copy;  // Null until it can have one.
  };

  // `server` outlives it.
  explicit Node(Equipment& server);

  // It takes no more part in its partition.
  void Stop();

  // Takes up the handlers and the device of the options. Call it before any other method.
  absl::Status Equip();

  absl::StatusOr<v1::ServerInfo> Describe(const v1::Greeting& greeting);
  v1::ServerInfo Direct(const v1::Directive& directive);

  // Whether a client of `generation` is of this server's, and the fleet is open.
  absl::Status CheckServes(Generation generation) const;

  // For the primary, even before the fleet is open.
  absl::StatusOr<Tenure> AwaitTenure(const WaitLimit& limit) const;

  std::shared_ptr<Segment> FindSegment(const SegmentId& id) const;

  v1::ServerInfo Info() const;
  Place place() const;
  Equipment& server() const { return server_; }

  // A wait that also ends when the server stops.
  WaitLimit Limit(Duration wait) const { return {After(wait), &server_.lifetime.ended()}; }

 private:
  // Gives the copy that the directive is for, if there is one.
  std::shared_ptr<Copy> Heed(const v1::Directive& directive);
  std::shared_ptr<Copy> StartCopy(const v1::Directive& directive)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(heed_mutex_);

  Equipment& server_;
  const ServerOptions& options_;
  std::string device_name_;

  // Held while the place changes. Taken before mutex_.
  Mutex heed_mutex_;
  // So that no two copies are ever the same member.
  std::set<Generation> founded_ ABSL_GUARDED_BY(heed_mutex_);
  uint32_t highest_attempt_ ABSL_GUARDED_BY(heed_mutex_) = 0;

  mutable Mutex mutex_;
  Place place_ ABSL_GUARDED_BY(mutex_);

  Periodic lease_renewer_;
};

}  // namespace rowfleet
