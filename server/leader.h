#pragma once

#include <memory>
#include <optional>

#include "base/periodic.h"
#include "server/catalogue.h"
#include "server/director.h"
#include "server/groups/meeting_place.h"
#include "server/sessions.h"

namespace rowfleet {

// What the primary of partition 0 does beside holding a shard, once the fleet is open: it owns the
// control state, and keeps the other partitions up to date. Thread-safe.
class Leader {
 public:
  // From the control state in the office's copy. UNAVAILABLE if the fleet has yet to be opened.
  // `own` describes this server.
  static absl::StatusOr<std::shared_ptr<Leader>> TakeOver(const Office& office,
                                                          const v1::ServerInfo& own);

  bool IsOver() const { return office_.IsOver(); }

  const Shard& shard() const { return office_.tenure.shard(); }
  Sessions& sessions() { return sessions_; }
  Director& director() { return director_; }
  Catalogue& catalogue() { return catalogue_; }
  MeetingPlace& meeting_place() { return meeting_place_; }

  // An error from `watch` ends the wait.
  absl::StatusOr<v1::MeetReply> Meet(const v1::MeetRequest& request,
                                     std::function<absl::Status()> watch);

 private:
  Leader(Office office, Membership membership, v1::DecisionsImage decisions);

  Duration Step();
  Duration SaveIfDue();

  const Office office_;
  Sessions sessions_;
  Director director_;
  Catalogue catalogue_;
  MeetingPlace meeting_place_;

  // For the thread below alone.
  Peers peers_;
  Roster roster_told_;
  Time next_broadcast_;
  Time last_whole_ = Clock::now();
  std::string logged_obstacle_;
  std::optional<Periodic> thread_;

  Time next_save_ = After(office_.server.options.checkpoint_every);  // For the thread below alone.
  std::optional<Periodic> saver_;
};

}  // namespace rowfleet
