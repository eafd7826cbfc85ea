#include "server/storage/sync_step_buffer.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace rowfleet {
namespace {

std::string Who(const StepTicket& ticket) { return Cat(ticket.group.role, " ", ticket.rank); }

std::string RateOf(const StepTicket& ticket) {
  return ticket.learning_rate ? absl::StrFormat("%.17g", *ticket.learning_rate) : "none";
}

}  // namespace

SyncStepBuffer::Part* SyncStepBuffer::Enter(Group& group, const StepTicket& ticket) {
  const auto known = group.outcomes.find(ticket.client);
  if (known != group.outcomes.end() && known->second.sequence >= ticket.sequence) return nullptr;
  if (const auto found = group.open.find(ticket.rank); found != group.open.end()) {
    const StepTicket& buffered = found->second.ticket;
    if (buffered.client == ticket.client && buffered.sequence >= ticket.sequence) {
      return buffered.sequence == ticket.sequence ? &found->second : nullptr;
    }
    End(group, Aborted(Who(ticket), " went on to step ", ticket.number, " before step ",
                       buffered.number, " had ended"));
  }
  if (ticket.number > group.applied && ticket.number <= group.used) {
    group.outcomes[ticket.client] = {ticket.sequence, group.last_failure};
    return nullptr;
  }
  return &group.open.emplace(ticket.rank, Part{ticket}).first->second;
}

absl::Status SyncStepBuffer::Group::CheckRanksAgree() const {
  const StepTicket& first = open.begin()->second.ticket;
  for (const auto& [rank, part] : open) {
    const StepTicket& other = part.ticket;
    if (other.number != first.number) {
      return Aborted(Who(first), " is at step ", first.number, ", and ", Who(other), " at step ",
                     other.number);
    }
    if (other.learning_rate != first.learning_rate) {
      return Aborted(Who(first), " gave the learning rate ", RateOf(first), ", and ", Who(other),
                     " gave ", RateOf(other));
    }
  }
  if (first.number <= applied) return Aborted("step ", applied, " has been applied already");
  return absl::OkStatus();
}

void SyncStepBuffer::End(Group& group, const absl::Status& status) {
  ++endings_;
  for (const auto& [rank, part] : group.open) group.used = std::max(group.used, part.ticket.number);
  if (status.ok()) {
    group.applied = group.used;
  } else {
    group.last_failure = {status.code(),
                          Cat(status.message(), "; go on with a step above ", group.used)};
  }
  for (const auto& [rank, part] : std::exchange(group.open, {})) {
    group.outcomes[part.ticket.client] = {part.ticket.sequence,
                                          status.ok() ? status : group.last_failure};
  }
}

void SyncStepBuffer::AddChunk(const StepTicket& ticket, uint32_t chunk, uint32_t chunks,
                              std::shared_ptr<const BufferedRows> rows, const Applier& apply) {
  Group& group = groups_[ticket.group];
  Part* const part = Enter(group, ticket);
  if (part == nullptr) return;
  if (!part->rows.empty() && part->chunks != chunks) {
    return End(group,
               InvalidArgument(Who(ticket), " has ", part->chunks, " chunks, and then ", chunks));
  }
  part->chunks = chunks;
  part->rows.emplace(chunk, std::move(rows));
  if (std::ssize(group.open) < ticket.group.world_size) return;
  if (!std::ranges::all_of(group.open, [](const auto& one) { return one.second.IsWhole(); }))
    return;

  std::vector<const BufferedRows*> all;
  for (const auto& [rank, whole] : group.open) {
    for (const auto& [index, buffered] : whole.rows) all.push_back(buffered.get());
  }
  const absl::Status verdict = group.CheckRanksAgree();
  End(group, verdict.ok() ? apply(all, part->ticket.learning_rate) : verdict);
}

void SyncStepBuffer::Withdraw(const StepTicket& ticket, const std::string& reason,
                              int64_t highest_used) {
  Group& group = groups_[ticket.group];
  if (Enter(group, ticket) == nullptr) return;
  group.used = std::max(group.used, highest_used);
  End(group, Aborted(Who(ticket), " gave up: ", reason));
}

void SyncStepBuffer::Fence(TableId table, ClientId client, uint64_t acknowledged) {
  for (auto at = groups_.lower_bound({table}); at != groups_.end() && at->first.table == table;
       ++at) {
    Group& group = at->second;
    const auto stale = std::ranges::find_if(group.open, [&](const auto& part) {
      return part.second.ticket.client == client && part.second.ticket.sequence < acknowledged;
    });
    if (stale != group.open.end()) End(group, Aborted(Who(stale->second.ticket), " gave up"));
  }
}

StepState SyncStepBuffer::Find(const StepTicket& ticket) const {
  constexpr size_t kMostNamed = 8;
  const auto found = groups_.find(ticket.group);
  if (found == groups_.end()) return {};
  const Group& group = found->second;
  if (const auto known = group.outcomes.find(ticket.client);
      known != group.outcomes.end() && known->second.sequence == ticket.sequence) {
    const absl::Status& status = known->second.status;
    return {status.ok() ? StepState::Kind::kApplied : StepState::Kind::kFailed, status, group.used};
  }
  const auto own = group.open.find(ticket.rank);
  if (own == group.open.end() || own->second.ticket.client != ticket.client ||
      own->second.ticket.sequence != ticket.sequence) {
    return {};
  }
  StepState state{StepState::Kind::kWaiting};
  for (int rank = 0; rank < ticket.group.world_size && state.missing_ranks.size() < kMostNamed;
       ++rank) {
    const auto part = group.open.find(rank);
    if (part == group.open.end() || !part->second.IsWhole()) state.missing_ranks.push_back(rank);
  }
  return state;
}

SyncStepBuffer SyncStepBuffer::CopyOf(const StepGroup& group) const {
  SyncStepBuffer copy;
  if (const auto found = groups_.find(group); found != groups_.end()) copy.groups_.insert(*found);
  return copy;
}

void SyncStepBuffer::SetLiveClients(const LiveClients& live_clients) {
  for (auto& [key, group] : groups_) {
    const auto lost = std::ranges::find_if(group.open, [&](const auto& part) {
      return live_clients.IsGone(part.second.ticket.client);
    });
    if (lost != group.open.end()) {
      End(group, Aborted(Who(lost->second.ticket), " is dead, or has left"));
    }
    std::erase_if(group.outcomes,
                  [&](const auto& outcome) { return live_clients.IsGone(outcome.first); });
  }
  std::erase_if(groups_, [](const auto& entry) {
    return entry.second.open.empty() && entry.second.outcomes.empty();
  });
}

void SyncStepBuffer::DropTable(TableId table) {
  endings_ +=
      std::erase_if(groups_, [table](const auto& entry) { return entry.first.table == table; });
}

}  // namespace rowfleet
