#include "server/control/membership.h"

#include <algorithm>

#include "base/status.h"

namespace rowfleet {
namespace {

constexpr size_t kMaxRoles = 64;

// A step's list of missing ranks may be a poll old, and another thread of a member at a barrier may
// be about to push.
constexpr Duration kDeadlockGrace = std::chrono::seconds(3);

// The world sizes that a request states. Its own role has one member unless it says otherwise.
Job::WorldSizes SizesOf(const JoinRequest& request) {
  Job::WorldSizes sizes = request.roles;
  sizes.emplace(request.role, std::max(request.world_size, 1));
  return sizes;
}

bool StatesOwnSize(const JoinRequest& request) {
  return request.world_size != 0 || request.roles.contains(request.role);
}

std::string JobName(const JoinRequest& request) {
  return request.job.empty() ? "default" : request.job;
}

bool HaveAliasInCommon(const JoinRequest& one, const JoinRequest& other) {
  const auto knows = [](const JoinRequest& asked, const JoinRequest& asker) {
    return std::ranges::any_of(asker.job_aliases, [&](const std::string& alias) {
      return asked.job_aliases.contains(alias) || asked.job_aliases_elsewhere.contains(alias);
    });
  };
  return knows(one, other) || knows(other, one);
}

absl::Status CheckRequest(const JoinRequest& request) {
  RF_RETURN_IF_ERROR(CheckName("client label", request.label));
  if (request.observer) return absl::OkStatus();
  RF_RETURN_IF_ERROR(CheckName("job name", JobName(request)));
  if (request.roles.size() > kMaxRoles)
    return InvalidArgument("there are over ", kMaxRoles, " roles");
  if (request.job_aliases.size() + request.job_aliases_elsewhere.size() > kMaxJobAliases)
    return InvalidArgument("the job has over ", kMaxJobAliases, " aliases");
  for (const auto* aliases : {&request.job_aliases, &request.job_aliases_elsewhere}) {
    for (const std::string& alias : *aliases) RF_RETURN_IF_ERROR(CheckName("job alias", alias));
  }
  const Job::WorldSizes sizes = SizesOf(request);
  const int own = sizes.at(request.role);
  if (request.world_size != 0 && request.world_size != own) {
    return InvalidArgument("the world size is ", request.world_size, ", and role ",
                           Quote(request.role), " has ", own);
  }
  for (const auto& [role, size] : sizes) {
    RF_RETURN_IF_ERROR(CheckName("role name", role));
    if (size < 1 || size > kMaxWorldSize) {
      return InvalidArgument("role ", Quote(role), " has world size ", size, ", outside [1, ",
                             kMaxWorldSize, "]");
    }
  }
  if (!request.rank) return absl::OkStatus();
  if (!StatesOwnSize(request))
    return InvalidArgument("rank ", *request.rank, " needs a world size");
  if (*request.rank < 0 || *request.rank >= own) {
    return InvalidArgument("rank ", *request.rank, " is outside [0, ", own, ")");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Membership::Connection> Membership::Join(const JoinRequest& request, Time now,
                                                        size_t max_clients) {
  RF_RETURN_IF_ERROR(CheckRequest(request));
  for (const auto& [id, client] : clients_) {
    if (request.nonce != 0 && client.request.nonce == request.nonce) return Resume(id, now);
  }
  if (clients_.size() >= max_clients) {
    if (std::ranges::any_of(clients_, [](const auto& entry) { return entry.second.MayBeDead(); })) {
      return Unavailable("the fleet has all that its --max-clients allows, and some may be dead");
    }
    return ResourceExhausted("the fleet has ", clients_.size(),
                             " clients, and its --max-clients allows no more");
  }
  const bool counted = num_clients_ > 0 && !request.observer;
  if (counted && joined_count_ == num_clients_) {
    return FailedPrecondition("the fleet was started for ", num_clients_,
                              " clients, and they have all come; connect as an observer");
  }
  const ClientId id = next_client_;
  Client client{request};
  if (!request.observer && !AwaitsRank(request)) RF_RETURN_IF_ERROR(AddToJob(id, client));
  clients_.emplace(id, std::move(client));
  next_client_ = ClientId{Raw(id) + 1};
  if (counted && ++joined_count_ == num_clients_) AssignRanks();
  return Resume(id, now);
}

bool Membership::AwaitsRank(const JoinRequest& request) const {
  return num_clients_ > 0 && !request.observer && !StatesOwnSize(request);
}

std::shared_ptr<Job> Membership::JobFor(const JoinRequest& request) const {
  std::string name = JobName(request);
  if (!request.job_aliases.empty()) {
    bool is_taken = false;
    for (const auto& [id, other] : clients_) {
      if (other.job == nullptr || other.request.job_aliases.empty()) continue;
      if (HaveAliasInCommon(request, other.request)) return other.job;
      is_taken |= other.job->name() == name;
    }
    if (is_taken) name += Cat("#", next_client_);
  }
  const auto found = jobs_.find(name);
  return found != jobs_.end() ? found->second : std::make_shared<Job>(name);
}

absl::Status Membership::AddToJob(ClientId id, Client& client) {
  const JoinRequest& request = client.request;
  const bool alone = request.job.empty() && request.roles.empty() && request.world_size == 0;
  const std::shared_ptr<Job> job =
      alone ? std::make_shared<Job>(Cat("client-", id)) : JobFor(request);
  const Job::WorldSizes sizes = SizesOf(request);
  const RoleRank role_rank{
      request.role,
      request.rank.value_or(job->FreeRank(request.role, sizes.at(request.role)).value_or(0))};

  // A job that is run again right after a crash must not meet the remains of its last run.
  // torchrun restarts all ranks under the same aliases, also those that had yet to connect.
  const absl::Status sizes_agree = job->CheckSizes(sizes);
  if (!sizes_agree.ok() || job->WasEverTaken(role_rank) || !request.job_aliases.empty()) {
    for (const ClientId member : job->LiveMembers()) {
      if (const Client& other = clients_.at(member); other.MayBeDead()) {
        return Unavailable("waiting to see whether ", other.request.label, " comes back to job ",
                           Quote(job->name()));
      }
    }
  }
  RF_RETURN_IF_ERROR(sizes_agree);
  RF_RETURN_IF_ERROR(job->CheckFree(role_rank));
  job->Admit(role_rank, id, request.label, sizes);
  if (!alone) jobs_[job->name()] = job;
  client.job = job;
  client.role_rank = role_rank;
  return absl::OkStatus();
}

void Membership::AssignRanks() {
  std::vector<ClientId> waiting;
  std::map<std::string, Job::WorldSizes> sizes;
  for (const auto& [id, client] : clients_) {
    if (!AwaitsRank(client.request)) continue;
    waiting.push_back(id);
    ++sizes[JobName(client.request)][client.request.role];
  }
  std::ranges::stable_sort(waiting, {},
                           [this](ClientId id) { return clients_.at(id).request.host; });
  std::map<std::string, std::shared_ptr<Job>> jobs;
  std::map<std::string, Job::WorldSizes> dealt;
  for (const ClientId id : waiting) {
    Client& client = clients_.at(id);
    const std::string name = JobName(client.request);
    client.job = jobs.try_emplace(name, std::make_shared<Job>(name)).first->second;
    client.role_rank = {client.request.role, dealt[name][client.request.role]++};
    client.job->Admit(client.role_rank, id, client.request.label, sizes[name]);
  }
}

absl::StatusOr<Membership::Connection> Membership::Resume(ClientId client, Time now) {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return ClientGoneError();
  found->second.heard = now;
  found->second.disconnected.reset();
  return Connection{client, ++found->second.connection};
}

void Membership::Heard(const Connection& connection, Time now) {
  const auto found = clients_.find(connection.client);
  if (found != clients_.end()) found->second.heard = now;
}

bool Membership::Disconnected(const Connection& connection, Time now) {
  const auto found = clients_.find(connection.client);
  if (found == clients_.end() || found->second.connection != connection.number) return false;
  found->second.disconnected = now;
  return true;
}

bool Membership::IsDisconnected(ClientId client) const {
  const auto found = clients_.find(client);
  return found != clients_.end() && found->second.disconnected;
}

void Membership::Leave(ClientId client) {
  if (clients_.contains(client)) Remove(client, std::nullopt);
}

std::vector<std::string> Membership::Tick(Time now) {
  // If this server itself stood still, the silence was not the clients' fault.
  const bool stood_still = last_tick_ && now - *last_tick_ > 2 * kHeartbeatPeriod;
  last_tick_ = now;
  std::vector<std::pair<ClientId, std::string>> dead;
  for (auto& [id, client] : clients_) {
    if (stood_still) {
      client.heard = now;
      if (client.disconnected) client.disconnected = now;
    } else if (client.disconnected && now - *client.disconnected > kReconnectGrace) {
      dead.emplace_back(id, "it lost its connection");
    } else if (now - client.heard > client_timeout_) {
      dead.emplace_back(id, Cat("it was silent for ", FormatDuration(client_timeout_)));
    }
  }
  std::vector<std::string> notices;
  for (const auto& [id, how] : dead) {
    const Client& client = clients_.at(id);
    notices.push_back(client.job == nullptr ? Cat(client.request.label, " is dead: ", how)
                                            : Cat(client.role_rank.role, " ", client.role_rank.rank,
                                                  " (", client.request.label, ") of job ",
                                                  Quote(client.job->name()), " is dead: ", how));
    Remove(id, how);
  }
  return notices;
}

void Membership::Remove(ClientId id, const std::optional<std::string>& cause_of_death) {
  const Client client = std::move(clients_.extract(id).mapped());
  if (client.job == nullptr) {
    if (AwaitsRank(client.request)) --joined_count_;
    return;
  }
  if (cause_of_death) {
    client.job->Die(client.role_rank, *cause_of_death);
  } else {
    client.job->Leave(client.role_rank);
  }
  if (client.job->LiveMembers().empty()) {
    std::erase_if(jobs_, [&](const auto& named) { return named.second == client.job; });
  }
}

absl::StatusOr<Membership::Placement> Membership::Find(ClientId client) const {
  const auto found = clients_.find(client);
  if (found == clients_.end()) return ClientGoneError();
  const Client& known = found->second;
  return Placement{known.job.get(), known.role_rank,
                   known.job == nullptr && !known.request.observer};
}

LiveClients Membership::live_clients() const {
  LiveClients live_clients{next_client_};
  for (const auto& [id, client] : clients_) live_clients.ids.insert(id);
  return live_clients;
}

Time Membership::NoteArrival(ClientId client, uint64_t number, Time now) {
  Client& known = clients_.at(client);
  if (std::exchange(known.barrier, number) != number) known.arrived = now;
  return known.arrived;
}

std::vector<Membership::WaitingBarrier> Membership::WaitingBarriers(Time now) const {
  std::vector<WaitingBarrier> barriers;
  std::map<std::pair<const Job*, std::string>, size_t> places;
  for (const auto& [id, client] : clients_) {
    const Job* const job = client.job.get();
    const std::optional<BarrierScope> scope = job ? job->WaitsAt(client.role_rank) : std::nullopt;
    if (!scope) continue;
    const std::string role = *scope == BarrierScope::kRole ? client.role_rank.role : "";
    const auto [place, is_new] = places.try_emplace({job, role}, barriers.size());
    if (is_new)
      barriers.push_back({job->name(), role, job->Missing(client.role_rank, *scope), now});
    WaitingBarrier& barrier = barriers[place->second];
    ++barrier.waiting;
    if (client.barrier != 0) barrier.since = std::min(barrier.since, client.arrived);
  }
  return barriers;
}

absl::Status Membership::BreakDeadlock(ClientId client, std::span<const int> missing_ranks,
                                       Time now) {
  const Client& stepping = clients_.at(client);
  Job& job = *stepping.job;
  if (missing_ranks.empty() || job.WaitsAt(stepping.role_rank)) return absl::OkStatus();
  const std::string& role = stepping.role_rank.role;
  for (const auto& [id, other] : clients_) {
    if (other.job != stepping.job || other.role_rank.role != role || other.barrier == 0 ||
        !job.WaitsAt(other.role_rank) || now - other.arrived < kDeadlockGrace ||
        std::ranges::find(missing_ranks, other.role_rank.rank) == missing_ranks.end()) {
      continue;
    }
    absl::Status error = Aborted(
        role, " ", stepping.role_rank.rank, " is at a synchronous step and ", role, " ",
        other.role_rank.rank,
        " at a barrier, and each waits for the other; all must take the same number of steps, or "
        "in PyTorch take them inside optimizer.join()");
    job.FailBarriers(role, error);
    return error;
  }
  return absl::OkStatus();
}

void Membership::Claim(ClientId client, TableId table) {
  const auto found = clients_.find(client);
  if (found != clients_.end()) found->second.claimed_tables.insert(table);
}

std::optional<std::string> Membership::FindOtherClaim(ClientId client, TableId table) const {
  const auto asker = clients_.find(client);
  const Job* const own = asker == clients_.end() ? nullptr : asker->second.job.get();
  for (const auto& [id, other] : clients_) {
    if (id == client || other.disconnected || !other.claimed_tables.contains(table)) continue;
    if (other.job == nullptr) return Cat("an observer (", other.request.label, ")");
    if (other.job.get() != own)
      return Cat("job ", Quote(other.job->name()), " (", other.request.label, ")");
  }
  return std::nullopt;
}

bool Membership::IsOver() const {
  return num_clients_ > 0 && joined_count_ == num_clients_ &&
         std::ranges::all_of(clients_,
                             [](const auto& live) { return live.second.request.observer; });
}

}  // namespace rowfleet
