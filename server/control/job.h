#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "net/wire/session_protocol.h"

namespace rowfleet {

struct RoleRank {
  std::string role;
  int rank = 0;
};

enum class BarrierState { kWaiting, kReleased, kWithdrawn };

// The roles, ranks and barriers of one job. Pure logic: it has no clock and no lock.
//
// A barrier is a condition on who is waiting, not a count of arrivals, so a repeated call does no
// harm and a missing member has a name.
class Job {
 public:
  using WorldSizes = std::map<std::string, int>;

  explicit Job(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  // The job's first member, whose id tells this run from others with the same name.
  ClientId founder() const { return founder_; }

  // An error if the job already knows one of the roles at another size.
  absl::Status CheckSizes(const WorldSizes& sizes) const;
  // A rank that was never taken, or else one whose member is gone.
  std::optional<int> FreeRank(const std::string& role, int world_size) const;
  bool WasEverTaken(const RoleRank& role_rank) const;
  absl::Status CheckFree(const RoleRank& role_rank) const;

  // Gives a rank to a client. CheckSizes() and CheckFree() must have passed.
  void Admit(const RoleRank& role_rank, ClientId client, std::string label,
             const WorldSizes& sizes);

  void Leave(const RoleRank& role_rank);
  // Marks a member as dead. Each other member is told at its next barrier or slow step, even if the
  // rank has been taken again by then.
  void Die(const RoleRank& role_rank, const std::string& cause);

  // An error if a member in scope is gone, or has died since this one last asked.
  absl::Status FindLoss(const RoleRank& role_rank, BarrierScope scope);

  std::vector<ClientId> LiveMembers() const;
  WorldSizes sizes() const;
  int GlobalRank(const RoleRank& role_rank) const;

  // Arrives at this member's barrier `number`, or asks again what has become of it. An error if a
  // member that the barrier needs is gone.
  absl::StatusOr<BarrierState> Arrive(const RoleRank& role_rank, uint64_t number,
                                      BarrierScope scope);
  void Withdraw(const RoleRank& role_rank, uint64_t number);
  // Ends every barrier that needs the members of `role`.
  void FailBarriers(const std::string& role, const absl::Status& error);
  // The scope of the barrier at which the member waits, if it does.
  std::optional<BarrierScope> WaitsAt(const RoleRank& role_rank) const;
  // Names the members for which a barrier of this scope still waits.
  std::string Missing(const RoleRank& role_rank, BarrierScope scope) const;

 private:
  friend struct MembershipCodec;

  struct RankState {
    ClientId client;
    std::string label;
    absl::Status gone = {};  // Once the member is gone, the error that the others get.
    std::map<std::string, absl::Status> unseen_deaths = {};  // By role.

    // The member's latest barrier.
    uint64_t barrier = 0;
    BarrierScope scope = BarrierScope::kRole;
    absl::StatusOr<BarrierState> state = BarrierState::kWithdrawn;

    bool IsWaiting() const { return state.ok() && *state == BarrierState::kWaiting; }
  };

  struct Role {
    int world_size = 0;
    std::map<int, RankState> members;
  };

  RankState& MemberAt(const RoleRank& role_rank) {
    return roles_[role_rank.role].members[role_rank.rank];
  }
  const RankState* Find(const RoleRank& role_rank) const;
  void Depart(const RoleRank& role_rank, const std::string& how);
  void ReleaseIfComplete(const RoleRank& role_rank);

  std::string name_;
  ClientId founder_ = ClientId::kNone;
  std::map<std::string, Role> roles_;
};

}  // namespace rowfleet
