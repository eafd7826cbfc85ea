#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/mutex.h"
#include "net/security/credentials.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

namespace v1 {
class ServerInfo;
}  // namespace v1

// Whether the server has, or may have, an in-sync copy in a fleet that is open.
bool HoldsCopy(const v1::ServerInfo& server);

// How long servers wait before they take a refused connection for the end of a copy.
inline constexpr Duration kLossAfter = std::chrono::seconds(5);

absl::Status EveryCopyIsGone(int partition);

// Knows which server is each partition's primary. When a caller has doubts, a thread of its own
// asks that partition's servers, so no method waits. With one copy it never asks. Thread-safe.
class PrimaryResolver {
 public:
  struct Primary {
    int server;
    Incarnation incarnation = {};
    uint64_t term = 0;  // 0 for a guess.
  };

  PrimaryResolver(FleetConfig fleet, Credentials credentials);
  ~PrimaryResolver();

  // From now on only this generation's servers count. Until then any one's do.
  void Follow(Generation generation);

  Primary Find(int partition) const;

  // It is taken up if it is news.
  void Learn(const Primary& primary);
  void Learn(const v1::ServerInfo& server);

  // A call has failed. DATA_LOSS if all the partition's servers have said that they hold nothing.
  absl::Status NoteFailure(int partition);

  // For a caller that is giving up with `failure`. DATA_LOSS instead if each of the partition's
  // servers holds nothing or has no process.
  absl::Status Explain(int partition, const absl::Status& failure) const;

  // For a caller that has heard nothing from `server` since `since`. UNAVAILABLE if it has been
  // replaced. Call it about ten times a second.
  absl::Status NoteSilence(int server, Time since);

  // Calls NoteSilence(), for a call that starts now.
  std::function<absl::Status()> Watch(int server);

  const Credentials& credentials() const { return credentials_; }
  const FleetConfig& fleet() const { return fleet_; }

 private:
  struct Probe;

  struct Observation {
    bool wanted = false;
    Time asked = {};
    // From the first to the second it held nothing, as far as answers in a row can show.
    Time empty_from = Time::max();
    Time empty_until = {};
    Incarnation incarnation = {};  // 0 if it refused the connection.
  };

  void Ask(int partition, Duration period) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool AllWereEmpty(int partition) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Run();
  void Record(const Probe& probe);

  const FleetConfig fleet_;
  const Credentials credentials_;

  mutable Mutex mutex_;
  CondVar wanted_;
  Generation generation_ ABSL_GUARDED_BY(mutex_) = Generation::kNone;
  std::vector<Primary> primaries_ ABSL_GUARDED_BY(mutex_);
  std::vector<Observation> observations_ ABSL_GUARDED_BY(mutex_);  // By server.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;  // From the first doubt on.
};

}  // namespace rowfleet
