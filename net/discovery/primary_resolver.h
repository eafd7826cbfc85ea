// PrimaryResolver knows which server is each partition's primary, for clients and for the
// controller. When a caller reports a failure or a silence, it asks that partition's servers again.
// With one copy of each partition it never asks.
//
// Threads: any thread may call any method. A thread of its own does the asking, so no method waits
// for the network.
//
// Invariants: once Follow() has named a generation, a known primary is replaced only by one with a
// higher term. Data is reported lost only if all of a partition's servers were empty at one moment.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/mutex.h"
#include "net/security/credentials.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

class Poller;

namespace v1 {
class ServerInfo;
}  // namespace v1

// Whether the server has, or may have, an in-sync copy in a fleet that is open.
bool HoldsCopy(const v1::ServerInfo& server);

// How long servers wait before they take a refused connection for the end of a copy.
inline constexpr Duration kLossAfter = std::chrono::seconds(5);

absl::Status EveryCopyIsGone(int partition);

class PrimaryResolver {
 public:
  struct Primary {
    int server;
    Incarnation incarnation = {};
    uint64_t term = 0;  // 0 for a guess.
  };

  PrimaryResolver(FleetConfig fleet, Credentials credentials);
  ~PrimaryResolver();

  // From now on only servers of `generation` count. Before the first call, any generation's do.
  void Follow(Generation generation);

  // The server to call: the known primary, or else a guess.
  Primary Find(int partition) const;

  // Records a primary, unless one with the same or a higher term is known in this generation.
  void Learn(const Primary& primary);
  void Learn(const v1::ServerInfo& server);

  // Reports a failed call. DATA_LOSS if all the partition's servers have said that they are empty.
  // A client also says which server it called, unless that was only full.
  absl::Status NoteFailure(int partition, std::optional<int> called = std::nullopt);

  // For a caller that is giving up with `failure`. DATA_LOSS instead if each of the partition's
  // servers holds nothing or has no process.
  absl::Status Explain(int partition, const absl::Status& failure) const;

  // For a caller that has heard nothing from `server` since `since`. UNAVAILABLE if it has been
  // replaced. Call it about ten times a second.
  absl::Status NoteSilence(int server, Time since);

  // The same answer, for a caller that can leave the asking to another.
  absl::Status CheckNotReplaced(int server) const;

  // Calls NoteSilence(), for a call that starts now.
  std::function<absl::Status()> Watch(int server);

  // After a failure all of a fleet's clients try again, and each new connection takes a server
  // about a millisecond. So the clients of a crowd wait the longer the more they are, and try the
  // next copy before they ask anybody. `least_pause` is 0 unless they are a crowd.
  void SetClients(int clients) { clients_ = clients; }
  Duration least_pause() const;

  // How often a caller that waits should see whether its server has been replaced.
  Duration check_period() const;

  const Credentials& credentials() const { return credentials_; }
  const FleetConfig& fleet() const { return fleet_; }

 private:
  struct Probe;

  struct Observation {
    bool wanted = false;
    Time asked = {};
    // The server held nothing during this interval, as far as consecutive answers can show.
    Time empty_from = Time::max();
    Time empty_until = {};
    Incarnation incarnation = {};  // 0 if the server refused the connection.
  };

  // The copy whose turn it is to be tried, from when the known primary has failed until a server
  // says who the primary is.
  struct Guess {
    int server;
    Time since;
  };

  // Returns false once the guess has had its chance, and the servers are to be asked.
  bool KeepsGuessing(int partition, int called) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Ask(int partition, Duration period) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool AllWereEmpty(int partition) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Run();
  void Record(const Probe& probe);

  const FleetConfig fleet_;
  const Credentials credentials_;

  std::atomic<int> clients_ = 1;

  mutable Mutex mutex_;
  CondVar wanted_;
  Generation generation_ ABSL_GUARDED_BY(mutex_) = Generation::kNone;
  std::vector<Primary> primaries_ ABSL_GUARDED_BY(mutex_);
  std::map<int, Guess> guesses_ ABSL_GUARDED_BY(mutex_);           // By partition.
  std::vector<Observation> observations_ ABSL_GUARDED_BY(mutex_);  // By server.
  std::unique_ptr<Poller> poller_;  // The thread's. It is made just before the thread.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;  // Started by the first Ask().
};

}  // namespace rowfleet
