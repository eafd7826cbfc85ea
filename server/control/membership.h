#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "base/time.h"
#include "server/control/job.h"
#include "server/storage/live_clients.h"

namespace rowfleet {

// See Join in control.proto.
struct JoinRequest {
  uint64_t nonce = 0;
  std::string label;
  std::string host;
  bool observer = false;
  std::string job;
  std::string role = kDefaultRole;
  std::optional<int> rank;
  int world_size = 0;
  Job::WorldSizes roles;
  std::set<std::string> job_aliases;
  std::set<std::string> job_aliases_elsewhere;
};

// Who is connected, to which job they belong, and when they are dead. Pure logic: the time is
// given to it, and it has no lock.
class Membership {
 public:
  // One stream of a client's session. A newer one supersedes it.
  struct Connection {
    ClientId client;
    uint64_t number;
  };

  struct Placement {
    Job* job = nullptr;  // Null for an observer, and while a rank is yet to be dealt.
    RoleRank role_rank;
    bool awaiting_rank = false;
  };

  struct WaitingBarrier {
    std::string job;
    std::string role;  // Empty for all.
    std::string missing;
    Time since;
    int waiting = 0;
  };

  // `num_clients` is --num-clients, or 0 if the fleet expects no fixed number.
  Membership(int num_clients, Duration client_timeout, ClientId first_client = ClientId{1})
      : num_clients_(num_clients), client_timeout_(client_timeout), next_client_(first_client) {}

  // UNAVAILABLE means that the answer depends on whether a silent client returns: ask again.
  absl::StatusOr<Connection> Join(const JoinRequest& request, Time now,
                                  size_t max_clients = SIZE_MAX);
  absl::StatusOr<Connection> Resume(ClientId client, Time now);
  void Heard(const Connection& connection, Time now);
  // Returns whether that was the client's current connection.
  bool Disconnected(const Connection& connection, Time now);
  bool IsDisconnected(ClientId client) const;
  void Leave(ClientId client);

  // Declares silent clients dead, and gives a log line for each. Call it several times a second.
  std::vector<std::string> Tick(Time now);

  // ABORTED once the client is gone. The job stays valid until the membership next changes.
  absl::StatusOr<Placement> Find(ClientId client) const;

  LiveClients live_clients() const;
  size_t size() const { return clients_.size(); }

  // When the client, which is live, first asked for its barrier `number`.
  Time NoteArrival(ClientId client, uint64_t number, Time now);
  std::vector<WaitingBarrier> WaitingBarriers(Time now) const;

  // The client, a live member, has a step that waits for `missing_ranks`. If one of those has been
  // at a barrier for a while, neither can go on: this fails the barrier, and gives its error.
  absl::Status BreakDeadlock(ClientId client, std::span<const int> missing_ranks, Time now);

  // A client claims the tables that it trains, so that no other job's optimizer resets their state.
  void Claim(ClientId client, TableId table);
  // Describes a connected client, not of this client's job, that has claimed the table.
  std::optional<std::string> FindOtherClaim(ClientId client, TableId table) const;

  // Whether the expected number of clients has come and gone.
  bool IsOver() const;

 private:
  friend struct MembershipCodec;

  struct Client {
    bool MayBeDead() const { return disconnected || connection == 0; }

    JoinRequest request;
    uint64_t connection = 0;  // 0 until the client has reached this controller.
    Time heard = {};
    std::optional<Time> disconnected = {};
    std::shared_ptr<Job> job = nullptr;
    RoleRank role_rank = {};
    uint64_t barrier = 0;
    Time arrived = {};  // At `barrier`.
    std::set<TableId> claimed_tables = {};
  };

  bool AwaitsRank(const JoinRequest& request) const;
  // The job that the request belongs to, which is new if it has no live member.
  std::shared_ptr<Job> JobFor(const JoinRequest& request) const;
  absl::Status AddToJob(ClientId id, Client& client);
  void AssignRanks();
  // Removes a client that has died, or that has left if there is no `cause_of_death`.
  void Remove(ClientId id, const std::optional<std::string>& cause_of_death);

  const int num_clients_;
  const Duration client_timeout_;
  std::map<ClientId, Client> clients_;                // The live ones.
  std::map<std::string, std::shared_ptr<Job>> jobs_;  // Those that can be joined by name.
  ClientId next_client_;
  int joined_count_ = 0;  // How many of the `num_clients_` have joined.
  std::optional<Time> last_tick_;
};

}  // namespace rowfleet
