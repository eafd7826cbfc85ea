#include "server/control/membership_codec.h"

#include "server/replica/state_codec.h"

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
  for (const std::string& alias : request.job_aliases) join.mutable_job_aliases()->add_names(alias);
  for (const std::string& alias : request.job_aliases_elsewhere)
    join.mutable_job_aliases()->add_names_elsewhere(alias);
  return join;
}

}  // namespace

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
  const v1::Join::JobAliases& aliases = join.job_aliases();
  request.job_aliases.insert(aliases.names().begin(), aliases.names().end());
  request.job_aliases_elsewhere.insert(aliases.names_elsewhere().begin(),
                                       aliases.names_elsewhere().end());
  return request;
}

v1::JobImage MembershipCodec::Encode(const Job& job) {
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

Job MembershipCodec::Decode(const v1::JobImage& image) {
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

v1::MembersImage MembershipCodec::Encode(const Membership& membership) {
  v1::MembersImage image;
  image.set_num_clients(membership.num_clients_);
  image.set_client_timeout_ms(membership.client_timeout_.count());
  image.set_next_client_id(Raw(membership.next_client_));
  image.set_come(membership.joined_count_);
  std::map<const Job*, uint32_t> numbers;
  const auto number_of = [&](const Job& job) {
    const auto [known, fresh] = numbers.emplace(&job, image.jobs_size());
    if (fresh) *image.add_jobs() = Encode(job);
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
    out.set_disconnected(client.disconnected.has_value());
    for (const TableId table : client.claimed_tables) out.add_claimed_tables(Raw(table));
  }
  return image;
}

Membership MembershipCodec::Decode(const v1::MembersImage& image, Time cut) {
  Membership membership(image.num_clients(), Duration(image.client_timeout_ms()),
                        ClientId{image.next_client_id()});
  membership.joined_count_ = image.come();
  std::vector<std::shared_ptr<Job>> jobs;
  for (const v1::JobImage& job : image.jobs()) jobs.push_back(std::make_shared<Job>(Decode(job)));
  for (const uint32_t named : image.named_jobs())
    membership.jobs_[jobs[named]->name()] = jobs[named];
  for (const v1::MembersImage::Client& in : image.clients()) {
    membership.clients_[ClientId{in.id()}] = {
        .request = FromProto(in.join()),
        .heard = cut,
        .disconnected = in.disconnected() ? std::optional(cut) : std::nullopt,
        .job = in.has_job() ? jobs[in.job()] : nullptr,
        .role_rank = {in.role(), in.rank()}};
    for (const uint64_t table : in.claimed_tables())
      membership.Claim(ClientId{in.id()}, TableId{table});
  }
  return membership;
}

}  // namespace rowfleet
