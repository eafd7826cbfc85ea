#include "server/control/job.h"

#include <algorithm>

#include "base/status.h"

namespace rowfleet {
namespace {

bool InScope(const std::string& role, const RoleRank& caller, BarrierScope scope) {
  return scope == BarrierScope::kAllRoles || role == caller.role;
}

}  // namespace

const Job::RankState* Job::Find(const RoleRank& role_rank) const {
  const auto role = roles_.find(role_rank.role);
  if (role == roles_.end()) return nullptr;
  const auto member = role->second.members.find(role_rank.rank);
  return member == role->second.members.end() ? nullptr : &member->second;
}

absl::Status Job::CheckSizes(const WorldSizes& sizes) const {
  for (const auto& [name, size] : sizes) {
    const auto role = roles_.find(name);
    if (role != roles_.end() && role->second.world_size != size) {
      return FailedPrecondition("role ", Quote(name), " of job ", Quote(name_), " has world size ",
                                role->second.world_size, ", and this client says ", size);
    }
  }
  return absl::OkStatus();
}

std::optional<int> Job::FreeRank(const std::string& role, int world_size) const {
  std::optional<int> vacated;
  for (int rank = 0; rank < world_size; ++rank) {
    const RankState* member = Find({role, rank});
    if (member == nullptr) return rank;
    if (!member->gone.ok() && !vacated) vacated = rank;
  }
  return vacated;
}

bool Job::WasEverTaken(const RoleRank& role_rank) const { return Find(role_rank) != nullptr; }

absl::Status Job::CheckFree(const RoleRank& role_rank) const {
  const RankState* member = Find(role_rank);
  if (member == nullptr || !member->gone.ok()) return absl::OkStatus();
  return AlreadyExists(role_rank.role, " ", role_rank.rank, " of job ", Quote(name_),
                       " is already connected (", member->label,
                       "); give each member a rank of its own, or connect as an observer");
}

void Job::Admit(const RoleRank& role_rank, ClientId client, std::string label,
                const WorldSizes& sizes) {
  for (const auto& [name, size] : sizes) roles_[name].world_size = size;
  if (founder_ == ClientId::kNone) founder_ = client;
  MemberAt(role_rank) = RankState{client, std::move(label)};
}

void Job::Depart(const RoleRank& role_rank, const std::string& how) {
  RankState& member = MemberAt(role_rank);
  member.gone = Aborted(role_rank.role, " ", role_rank.rank, " (", member.label, ") of job ",
                        Quote(name_), " ", how);
  member.state = BarrierState::kWithdrawn;
}

void Job::Leave(const RoleRank& role_rank) { Depart(role_rank, "has left"); }

void Job::Die(const RoleRank& role_rank, const std::string& cause) {
  Depart(role_rank, "is dead: " + cause);
  const absl::Status& notice = MemberAt(role_rank).gone;
  for (auto& [name, role] : roles_) {
    for (auto& [rank, member] : role.members) member.unseen_deaths.emplace(role_rank.role, notice);
  }
}

std::vector<ClientId> Job::LiveMembers() const {
  std::vector<ClientId> live;
  for (const auto& [name, role] : roles_) {
    for (const auto& [rank, member] : role.members) {
      if (member.gone.ok()) live.push_back(member.client);
    }
  }
  return live;
}

Job::WorldSizes Job::sizes() const {
  WorldSizes sizes;
  for (const auto& [name, role] : roles_) sizes[name] = role.world_size;
  return sizes;
}

int Job::GlobalRank(const RoleRank& role_rank) const {
  int rank = role_rank.rank;
  if (role_rank.role == kDefaultRole) return rank;
  for (const auto& [name, role] : roles_) {
    if (name == kDefaultRole || name < role_rank.role) rank += role.world_size;
  }
  return rank;
}

absl::StatusOr<BarrierState> Job::Arrive(const RoleRank& role_rank, uint64_t number,
                                         BarrierScope scope) {
  RankState& caller = MemberAt(role_rank);
  if (number < caller.barrier) return BarrierState::kWithdrawn;
  if (number > caller.barrier) {
    caller.barrier = number;
    caller.scope = scope;
    caller.state = BarrierState::kWaiting;
  }
  if (!caller.IsWaiting()) return caller.state;
  if (absl::Status loss = FindLoss(role_rank, caller.scope); !loss.ok()) {
    caller.state = std::move(loss);
  } else {
    ReleaseIfComplete(role_rank);
  }
  return caller.state;
}

absl::Status Job::FindLoss(const RoleRank& role_rank, BarrierScope scope) {
  RankState& caller = MemberAt(role_rank);
  absl::Status loss;
  for (const auto& [name, role] : roles_) {
    if (!InScope(name, role_rank, scope)) continue;
    if (const auto unseen = caller.unseen_deaths.extract(name)) loss.Update(unseen.mapped());
    for (const auto& [rank, member] : role.members) loss.Update(member.gone);
  }
  return loss;
}

void Job::ReleaseIfComplete(const RoleRank& role_rank) {
  const BarrierScope scope = MemberAt(role_rank).scope;
  std::vector<RankState*> arrived;
  for (auto& [name, role] : roles_) {
    if (!InScope(name, role_rank, scope)) continue;
    if (std::ssize(role.members) < role.world_size) return;
    for (auto& [rank, member] : role.members) {
      if (!member.IsWaiting() || member.scope != scope) return;
      // A member with an unseen death in scope has yet to wake and find that its barrier has
      // failed.
      const auto matters = [&](const auto& death) {
        return InScope(death.first, role_rank, scope);
      };
      if (std::ranges::any_of(member.unseen_deaths, matters)) return;
      arrived.push_back(&member);
    }
  }
  for (RankState* member : arrived) member->state = BarrierState::kReleased;
}

void Job::Withdraw(const RoleRank& role_rank, uint64_t number) {
  RankState& member = MemberAt(role_rank);
  if (member.barrier == number && member.IsWaiting()) member.state = BarrierState::kWithdrawn;
}

void Job::FailBarriers(const std::string& role, const absl::Status& error) {
  for (auto& [name, waiting] : roles_) {
    for (auto& [rank, member] : waiting.members) {
      if (member.IsWaiting() && InScope(role, {name, rank}, member.scope)) member.state = error;
    }
  }
}

std::optional<BarrierScope> Job::WaitsAt(const RoleRank& role_rank) const {
  const RankState* member = Find(role_rank);
  return member != nullptr && member->IsWaiting() ? std::optional(member->scope) : std::nullopt;
}

std::string Job::Missing(const RoleRank& role_rank, BarrierScope scope) const {
  constexpr int kMostNamed = 8;
  std::string names;
  int count = 0;
  for (const auto& [name, role] : roles_) {
    for (int rank = 0; InScope(name, role_rank, scope) && rank < role.world_size; ++rank) {
      const RankState* member = Find({name, rank});
      const bool waits = member != nullptr && member->IsWaiting();
      if (waits && member->scope == scope) continue;
      if (++count > kMostNamed) return names + " and more";
      names += Cat(count > 1 ? ", " : "", name, " ", rank, " (",
                   member == nullptr ? "not connected" : member->label,
                   waits ? ", at a barrier of another scope)" : ")");
    }
  }
  return names;
}

}  // namespace rowfleet
