#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "net/membership_terms.h"

namespace rowfleet {

struct Seat {
  std::string role;
  int rank = 0;
};

enum class BarrierScope { kRole, kAllRoles };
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
  // Its first member, which tells this run from others with the same name.
  ClientId founder() const { return founder_; }

  // An error if the job already knows one of the roles at another size.
  absl::Status CheckSizes(const WorldSizes& sizes) const;
  // A rank that was never taken, or else one whose member is gone.
  std::optional<int> FreeRank(const std::string& role, int world_size) const;
  bool WasEverTaken(const Seat& seat) const;
  absl::Status CheckFree(const Seat& seat) const;

  // The checks above have passed.
  void Admit(const Seat& seat, ClientId client, std::string label, const WorldSizes& sizes);

  void Leave(const Seat& seat);
  // Each of the others is told, at its next barrier or slow step, even if the seat has been taken
  // again.
  void Die(const Seat& seat, const std::string& cause);

  // An error if a member in scope is gone, or has died since this one last asked.
  absl::Status FindLoss(const Seat& seat, BarrierScope scope);

  std::vector<ClientId> LiveMembers() const;
  WorldSizes sizes() const;
  int GlobalRank(const Seat& seat) const;

  // Arrives at this member's barrier `number`, or asks again what has become of it. An error if a
  // member that the barrier needs is gone.
  absl::StatusOr<BarrierState> Arrive(const Seat& seat, uint64_t number, BarrierScope scope);
  void Withdraw(const Seat& seat, uint64_t number);
  // Of the barrier at which the member waits, if it does.
  std::optional<BarrierScope> WaitsAt(const Seat& seat) const;
  // Who that barrier still waits for, in words.
  std::string Missing(const Seat& seat, BarrierScope scope) const;

 private:
  friend struct Images;

  struct Member {
    ClientId client;
    std::string label;
    absl::Status gone = {};  // What the others are told, once it is.
    std::map<std::string, absl::Status> unseen_deaths = {};  // By role.

    // Its latest barrier.
    uint64_t barrier = 0;
    BarrierScope scope = BarrierScope::kRole;
    absl::StatusOr<BarrierState> state = BarrierState::kWithdrawn;

    bool IsWaiting() const { return state.ok() && *state == BarrierState::kWaiting; }
  };

  struct Role {
    int world_size = 0;
    std::map<int, Member> members;
  };

  Member& MemberAt(const Seat& seat) { return roles_[seat.role].members[seat.rank]; }
  const Member* Find(const Seat& seat) const;
  void Depart(const Seat& seat, const std::string& how);
  void ReleaseIfComplete(const Seat& seat);

  std::string name_;
  ClientId founder_ = ClientId::kNone;
  std::map<std::string, Role> roles_;
};

}  // namespace rowfleet
