#include "server/replica/state_codec.h"

#include "base/status.h"

namespace rowfleet {
namespace {

v1::Join ToJoin(const JoinRequest& request) {
  v1::Join join;
  join.set_nonce(request.nonce);
  join.set_label(request.label);
  join.set_host(request.host);
  join.set_observer(request.observer);
  join.set_job(request.job);
  join.set_role(request.role);
  if (request.rank) join.set_rank(*request.rank);
  join.set_world_size(request.world_size);
  join.mutable_roles()->insert(request.roles.begin(), request.roles.end());
  return join;
}

}  // namespace

v1::Outcome ToProto(const absl::Status& status) {
  v1::Outcome outcome;
  outcome.set_code(static_cast<int>(status.code()));
  outcome.set_message(MessageOf(status));
  return outcome;
}

absl::Status FromProto(const v1::Outcome& outcome) {
  return {static_cast<absl::StatusCode>(outcome.code()), outcome.message()};
}

JoinRequest FromProto(const v1::Join& join) {
  JoinRequest request{.nonce = join.nonce(),
                      .label = join.label().empty() ? "no label" : join.label(),
                      .host = join.host(),
                      .observer = join.observer(),
                      .job = join.job(),
                      .role = CanonicalRole(join.role()),
                      .world_size = join.world_size()};
  if (join.has_rank()) request.rank = join.rank();
  for (const auto& [role, size] : join.roles()) request.roles[CanonicalRole(role)] = size;
  return request;
}

v1::LedgerImage Images::Of(const DedupTable& dedup_table) {
  v1::LedgerImage image;
  image.set_next_client_id(Raw(dedup_table.live_clients_.next));
  for (const ClientId client : dedup_table.live_clients_.live) image.add_live_clients(Raw(client));
  for (const auto& [key, writes] : dedup_table.writes_) {
    v1::LedgerImage::Account& out = *image.add_accounts();
    out.set_client_id(Raw(key.first));
    out.set_table_id(Raw(key.second));
    out.set_acknowledged(writes.acknowledged);
    for (const auto& [sequence, chunk] : writes.applied) {
      out.add_sequences(sequence);
      out.add_chunks(chunk);
    }
  }
  return image;
}

DedupTable Images::Restore(const v1::LedgerImage& image) {
  DedupTable dedup_table;
  dedup_table.live_clients_.next = ClientId{image.next_client_id()};
  for (const uint64_t client : image.live_clients())
    dedup_table.live_clients_.live.insert(ClientId{client});
  for (const v1::LedgerImage::Account& in : image.accounts()) {
    DedupTable::ClientWrites& writes =
        dedup_table.writes_[{ClientId{in.client_id()}, TableId{in.table_id()}}];
    writes.acknowledged = in.acknowledged();
    for (int i = 0; i < in.chunks_size(); ++i)
      writes.applied.emplace(in.sequences(i), in.chunks(i));
  }
  return dedup_table;
}

v1::StepsImage Images::Of(const SyncStepBuffer& steps,
                          const std::function<void(const BufferedRows&)>& save) {
  v1::StepsImage image;
  for (const auto& [key, group] : steps.groups_) {
    v1::StepsImage::Group& out = *image.add_groups();
    out.set_table_id(Raw(key.table));
    out.set_job_id(key.job);
    out.set_role(key.role);
    out.set_world_size(key.world_size);
    out.set_applied(group.applied);
    out.set_used(group.used);
    *out.mutable_last_failure() = ToProto(group.last_failure);
    for (const auto& [rank, part] : group.open) {
      v1::StepsImage::Part& open = *out.add_open();
      open.set_rank(rank);
      open.set_client_id(Raw(part.ticket.client));
      open.set_sequence(part.ticket.sequence);
      open.set_number(part.ticket.number);
      if (part.ticket.learning_rate) open.set_learning_rate(*part.ticket.learning_rate);
      open.set_chunks(part.chunks);
      for (const auto& [chunk, rows] : part.rows) {
        open.add_held_chunks(chunk);
        save(*rows);
      }
    }
    for (const auto& [client, outcome] : group.outcomes) {
      v1::StepsImage::Ending& ending = *out.add_endings();
      ending.set_client_id(Raw(client));
      ending.set_sequence(outcome.sequence);
      *ending.mutable_outcome() = ToProto(outcome.status);
    }
  }
  return image;
}

SyncStepBuffer Images::Restore(const v1::StepsImage& image,
                               const std::function<std::shared_ptr<const BufferedRows>()>& load) {
  SyncStepBuffer steps;
  for (const v1::StepsImage::Group& in : image.groups()) {
    const StepGroup key{TableId{in.table_id()}, in.job_id(), in.role(), in.world_size()};
    SyncStepBuffer::Group& group = steps.groups_[key];
    group.applied = in.applied();
    group.used = in.used();
    group.last_failure = FromProto(in.last_failure());
    for (const v1::StepsImage::Part& open : in.open()) {
      SyncStepBuffer::Part& part = group.open[open.rank()];
      part.ticket = {key, open.rank(), ClientId{open.client_id()}, open.sequence(), open.number()};
      if (open.has_learning_rate()) part.ticket.learning_rate = open.learning_rate();
      part.chunks = open.chunks();
      for (const uint32_t chunk : open.held_chunks()) part.rows[chunk] = load();
    }
    for (const v1::StepsImage::Ending& ending : in.endings()) {
      group.outcomes[ClientId{ending.client_id()}] = {ending.sequence(),
                                                      FromProto(ending.outcome())};
    }
  }
  return steps;
}

v1::JobImage Images::Of(const Job& job) {
  v1::JobImage image;
  image.set_name(job.name_);
  image.set_founder(Raw(job.founder_));
  for (const auto& [name, role] : job.roles_) {
    (*image.mutable_world_sizes())[name] = role.world_size;
    for (const auto& [rank, member] : role.members) {
      v1::JobImage::Member& out = *image.add_members();
      out.set_role(name);
      out.set_rank(rank);
      out.set_client_id(Raw(member.client));
      out.set_label(member.label);
      *out.mutable_gone() = ToProto(member.gone);
      for (const auto& [other, death] : member.unseen_deaths) {
        (*out.mutable_unseen_deaths())[other] = ToProto(death);
      }
      out.set_barrier(member.barrier);
      out.set_scope(static_cast<int>(member.scope));
      out.set_state(static_cast<int>(member.state.value_or(BarrierState::kWithdrawn)));
      if (!member.state.ok()) *out.mutable_failure() = ToProto(member.state.status());
    }
  }
  return image;
}

Job Images::Restore(const v1::JobImage& image) {
  Job job(image.name());
  job.founder_ = ClientId{image.founder()};
  for (const auto& [name, size] : image.world_sizes()) job.roles_[name].world_size = size;
  for (const v1::JobImage::Member& in : image.members()) {
    Job::RankState& member = job.MemberAt({in.role(), in.rank()});
    member = {ClientId{in.client_id()}, in.label(), FromProto(in.gone())};
    for (const auto& [role, death] : in.unseen_deaths())
      member.unseen_deaths[role] = FromProto(death);
    member.barrier = in.barrier();
    member.scope = static_cast<BarrierScope>(in.scope());
    member.state = static_cast<BarrierState>(in.state());
    if (in.has_failure()) member.state = FromProto(in.failure());
  }
  return job;
}

v1::MembersImage Images::Of(const Membership& membership) {
  v1::MembersImage image;
  image.set_num_clients(membership.num_clients_);
  image.set_client_timeout_ms(membership.client_timeout_.count());
  image.set_next_client_id(Raw(membership.next_client_));
  image.set_come(membership.come_);
  std::map<const Job*, uint32_t> numbers;
  const auto number_of = [&](const Job& job) {
    const auto [known, fresh] = numbers.emplace(&job, image.jobs_size());
    if (fresh) *image.add_jobs() = Of(job);
    return known->second;
  };
  for (const auto& [name, job] : membership.jobs_) image.add_named_jobs(number_of(*job));
  for (const auto& [id, client] : membership.clients_) {
    v1::MembersImage::Client& out = *image.add_clients();
    out.set_id(Raw(id));
    *out.mutable_join() = ToJoin(client.request);
    if (client.job != nullptr) out.set_job(number_of(*client.job));
    out.set_role(client.role_rank.role);
    out.set_rank(client.role_rank.rank);
  }
  return image;
}

Membership Images::Restore(const v1::MembersImage& image, Time cut) {
  Membership membership(image.num_clients(), Duration(image.client_timeout_ms()),
                        ClientId{image.next_client_id()});
  membership.come_ = image.come();
  std::vector<std::shared_ptr<Job>> jobs;
  for (const v1::JobImage& job : image.jobs()) jobs.push_back(std::make_shared<Job>(Restore(job)));
  for (const uint32_t named : image.named_jobs())
    membership.jobs_[jobs[named]->name()] = jobs[named];
  for (const v1::MembersImage::Client& in : image.clients()) {
    membership.clients_[ClientId{in.id()}] = {.request = FromProto(in.join()),
                                              .heard = cut,
                                              .disconnected = cut,
                                              .job = in.has_job() ? jobs[in.job()] : nullptr,
                                              .role_rank = {in.role(), in.rank()}};
  }
  return membership;
}

}  // namespace rowfleet
