#include "server/replication/replicated_log.h"

#include "absl/strings/str_join.h"
#include "base/log.h"

namespace rowfleet {

using Role = replication::Replica::Role;

ReplicatedLog::ReplicatedLog(Setup setup, StateMachine& state)
    : setup_(std::move(setup)),
      partition_(setup_.fleet.PartitionOf(setup_.self.server)),
      state_(state),
      replica_(setup_.self, setup_.first_view, setup_.options, LeaseTime()),
      logged_view_(setup_.first_view) {
  for (int copy = 0; copy < setup_.fleet.copies; ++copy) {
    const int server = setup_.fleet.ServerOf(partition_, copy);
    if (server == setup_.self.server) continue;
    channels_.try_emplace(server, setup_.fleet.servers[server], setup_.credentials,
                          setup_.generation_key);
  }
  view_client_.emplace(setup_.store, setup_.store_credentials,
                       ViewKey{setup_.generation_key.generation, partition_},
                       [this](const replication::View& view) { OnView(view); });
  applier_.emplace([this](Work work) { Perform(std::move(work)); });
  ticker_.emplace([this] { return Tick(); });
}

ReplicatedLog::~ReplicatedLog() {
  Stop();
  applier_->AwaitFewerThan(1);
}

bool ReplicatedLog::Leave(Time deadline) {
  MutexLock lock(mutex_);
  if (stopped_) return true;
  replica_.Leave(LeaseTime());
  Dispatch();
  while (!stopped_ && replica_.role() != Role::kJoiner) {
    if (replica_.IsLastCopy() || !changed_.WaitUntil(mutex_, deadline)) return false;
  }
  return true;
}

bool ReplicatedLog::AwaitLeft(Time deadline) {
  MutexLock lock(mutex_);
  while (!stopped_ && replica_.role() != Role::kJoiner) {
    if (!changed_.WaitUntil(mutex_, deadline)) return false;
  }
  return true;
}

void ReplicatedLog::Stop() {
  MutexLock lock(mutex_);
  stopped_ = true;
  EndLease();
}

absl::Status ReplicatedLog::CheckPrimary() const {
  if (stopped_) return Unavailable("server ", setup_.self.server, " is stopping");
  if (replica_.role() == Role::kPrimary) return loss_;
  return Unavailable("server ", setup_.self.server, " is not the primary of partition ",
                     partition_);
}

absl::Status ReplicatedLog::CheckLeaseId(LeaseId lease_id) const {
  RF_RETURN_IF_ERROR(CheckPrimary());
  return lease_id == lease_id_ ? absl::OkStatus() : Unavailable("the primary has been replaced");
}

bool ReplicatedLog::IsOver(LeaseId lease_id) const {
  MutexLock lock(mutex_);
  return lease_id != lease_id_;
}

absl::Status ReplicatedLog::WaitForChange(const WaitLimit& limit) {
  changed_.WaitUntil(mutex_, After(kLimitCheckPeriod));
  // Check the limit unlocked, as its callback may call gRPC or this log.
  mutex_.Unlock();
  absl::Status status = limit.Check();
  mutex_.Lock();
  return status;
}

absl::StatusOr<LeaseId> ReplicatedLog::AwaitLease(const WaitLimit& limit) {
  MutexLock lock(mutex_);
  while (true) {
    RF_RETURN_IF_ERROR(CheckPrimary());
    if (HasLease()) return lease_id_;
    RF_RETURN_IF_ERROR(WaitForChange(limit));
  }
}

bool ReplicatedLog::HasLease() {
  const Time now = LeaseTime();
  return now < replica_.ReadLease(now);
}

bool ReplicatedLog::IsReady(Access access, const Waker& waker) {
  MutexLock lock(mutex_);
  if (!CheckPrimary().ok()) return true;
  const bool has_lease = HasLease();
  if (has_lease && (access == Access::kRead || replica_.HasRoom())) return true;
  (has_lease ? awaiting_room_ : awaiting_lease_).Add(waker);
  return false;
}

// Acks come with every write, so the state is told of a longer lease only now and then.
void ReplicatedLog::PublishLease() {
  const Time lease = !stopped_ && loss_.ok() ? replica_.ReadLease(LeaseTime()) : Time();
  if (lease >= published_lease_ && lease - published_lease_ < setup_.options.heartbeat / 4) return;
  published_lease_ = lease;
  state_.SetLease(lease);
}

absl::StatusOr<CommitFuturePtr> ReplicatedLog::Append(LeaseId lease_id, const LogPayloadPtr& entry,
                                                      Kind kind, const WaitLimit& limit) {
  absl::StatusOr<CommitFuturePtr> commit = Propose(lease_id, entry, kind, limit);
  RunQueued();
  return commit;
}

absl::StatusOr<CommitFuturePtr> ReplicatedLog::Propose(LeaseId lease_id, const LogPayloadPtr& entry,
                                                       Kind kind, const WaitLimit& limit) {
  using replication::Limits;
  const auto commit = std::make_shared<CommitFuture>();
  MutexLock lock(mutex_);
  while (true) {
    RF_RETURN_IF_ERROR(CheckLeaseId(lease_id));
    const absl::StatusOr<replication::Index> index = replica_.Propose(
        entry, LeaseTime(), kind == Kind::kWrite ? Limits::kApply : Limits::kWaived);
    if (index.ok()) {
      pending_.emplace(*index, PendingEntry{commit, kind});
      QueueActions();
      return commit;
    }
    if (!absl::IsResourceExhausted(index.status())) {
      return Unavailable(index.status().message(), " (--min-copies)");
    }
    RF_RETURN_IF_ERROR(WaitForChange(limit));
  }
}

absl::Status ReplicatedLog::Drain(LeaseId lease_id, const WaitLimit& limit) {
  MutexLock lock(mutex_);
  for (const replication::Index last = replica_.log().last();;) {
    RF_RETURN_IF_ERROR(CheckLeaseId(lease_id));
    if (replica_.log().applied >= last) return absl::OkStatus();
    RF_RETURN_IF_ERROR(WaitForChange(limit));
  }
}

absl::Status ReplicatedLog::AwaitBackups(LeaseId lease_id, uint64_t lag, const WaitLimit& limit) {
  MutexLock lock(mutex_);
  while (true) {
    RF_RETURN_IF_ERROR(CheckLeaseId(lease_id));
    const auto is_close = [lag](const auto& follower) { return follower.second <= lag; };
    if (std::ranges::all_of(replica_.Lags(), is_close)) return absl::OkStatus();
    RF_RETURN_IF_ERROR(WaitForChange(limit));
  }
}

absl::Status ReplicatedLog::AwaitPrepared(LeaseId lease_id, const WaitLimit& limit) {
  MutexLock lock(mutex_);
  const replication::Index applied = replica_.log().applied;
  // Most changes take no time, so the backups are asked often at first. Later, heartbeats do.
  Time next_ask = {};
  for (std::chrono::microseconds pause(250);;) {
    RF_RETURN_IF_ERROR(CheckLeaseId(lease_id));
    bool all_prepared = true;
    for (const replication::ReplicaId& member : replica_.view().members) {
      all_prepared &= member == replica_.self() || prepared_[member.server] >= applied;
    }
    if (all_prepared) return absl::OkStatus();
    if (pause > setup_.options.heartbeat) {
      RF_RETURN_IF_ERROR(WaitForChange(limit));
    } else if (Clock::now() < next_ask) {
      changed_.WaitUntil(mutex_, next_ask);
    } else {
      replica_.AskForAcks(LeaseTime());
      Dispatch();
      next_ask = Clock::now() + std::exchange(pause, 2 * pause);
    }
  }
}

absl::Status ReplicatedLog::CheckCopies() const {
  MutexLock lock(mutex_);
  if (std::ssize(replica_.view().members) >= setup_.options.min_copies) return absl::OkStatus();
  return TooFewCopies();
}

absl::Status ReplicatedLog::TooFewCopies() const {
  return Unavailable("fewer than ", setup_.options.min_copies,
                     " copies hold the write (--min-copies)");
}

bool ReplicatedLog::StepDown(const absl::Status& fault) {
  MutexLock lock(mutex_);
  return StepDownLocked(fault);
}

bool ReplicatedLog::StepDownLocked(const absl::Status& fault) {
  if (replica_.role() != Role::kPrimary || replica_.view().members.size() == 1) return false;
  setup_.on_broken(fault);
  stopped_ = true;
  EndLease();
  return true;
}

bool ReplicatedLog::RefusesJoiner(const replication::Message& message) {
  const auto* join = std::get_if<replication::Join>(&message.body);
  if (join == nullptr) return false;
  const replication::ReplicaId& joiner = message.from;
  const absl::Status allowed = setup_.check_joiner(joiner.server, join->features);
  if (allowed.ok()) return false;
  if (std::exchange(refused_[joiner.server], joiner.incarnation) != joiner.incarnation) {
    LogWarning("a server may not join partition ", partition_, ": ", allowed.message());
  }
  return true;
}

void ReplicatedLog::Receive(const replication::Message& message) {
  {
    MutexLock lock(mutex_);
    if (stopped_ || RefusesJoiner(message)) return;
    last_heard_ = LeaseTime();
    if (const auto* ack = std::get_if<replication::Ack>(&message.body); ack && !ack->preparing)
      prepared_[message.from.server] = ack->applied;
    replica_.Receive(message, last_heard_);
    if (replica_.IsReturning()) snapshot_installed_ = true;
    QueueActions();
  }
  RunQueued();
}

void ReplicatedLog::OnDisconnected(const replication::ReplicaId& member) {
  MutexLock lock(mutex_);
  if (stopped_) return;
  replica_.OnDisconnected(member, LeaseTime());
  Dispatch();
}

void ReplicatedLog::OnView(const replication::View& view) {
  MutexLock lock(mutex_);
  if (stopped_) return;
  const Time now = LeaseTime();
  if (now - last_heard_ > setup_.options.silence) snapshot_installed_ = false;
  replica_.OnView(view, now);
  Dispatch();
}

Duration ReplicatedLog::Tick() {
  MutexLock lock(mutex_);
  if (stopped_) return kLongestWait;
  const Duration pause = replica_.Tick(LeaseTime());
  Dispatch();
  return pause;
}

void ReplicatedLog::Dispatch() {
  QueueActions();
  for (auto& [server, channel] : channels_) channel.Flush(ReplicationChannel::Sender::kOwnThread);
  applier_->Wake();
}

void ReplicatedLog::RunQueued() {
  for (auto& [server, channel] : channels_) channel.Flush(ReplicationChannel::Sender::kHere);
  applier_->HandleHere([this](Work& work) { return TryToApply(work); });
}

void ReplicatedLog::QueueActions() {
  PublishLease();  // First, as a handover must find the lease given up.
  for (replication::Action& action : replica_.TakeActions()) {
    if (auto* message = std::get_if<replication::Message>(&action)) {
      if (auto* join = std::get_if<replication::Join>(&message->body))
        join->features = setup_.features;
      if (auto* ack = std::get_if<replication::Ack>(&message->body))
        ack->preparing = state_.IsPreparing();
      const auto channel = channels_.find(message->to.server);
      if (channel != channels_.end()) channel->second.Queue(std::move(*message));
    } else if (std::holds_alternative<replication::ReadView>(action)) {
      view_client_->Ask(std::nullopt);
    } else if (auto* swap = std::get_if<replication::SwapView>(&action)) {
      view_client_->Ask(std::move(swap->view));
    } else if (std::holds_alternative<replication::Demote>(action)) {
      EndLease();
    } else {
      if (std::holds_alternative<replication::Wipe>(action)) EndLease();
      if (const auto* apply = std::get_if<replication::Apply>(&action)) {
        const auto pending = pending_.find(apply->index);
        if (pending != pending_.end() && pending->second.kind == Kind::kControl) {
          pending_.extract(pending).mapped().commit->Finish(absl::OkStatus());
        }
      }
      if (stopped_) continue;
      applier_->EditQuietly([&, lease_id = lease_id_](std::deque<Work>& waiting) {
        waiting.push_back({std::move(action), lease_id});
      });
    }
  }
  if (replica_.view().epoch != logged_view_.epoch) NoteNewView();
  changed_.NotifyAll();
  if (awaiting_lease_.empty() && awaiting_room_.empty()) return;
  const bool would_fail = !CheckPrimary().ok();
  if (would_fail || HasLease()) awaiting_lease_.WakeAll();
  if (would_fail) awaiting_room_.WakeAll();
  // Its entry brings this method back, for the next in line.
  if (replica_.HasRoom()) awaiting_room_.WakeOne();
}

void ReplicatedLog::EndLease() {
  lease_id_ = LeaseId{Raw(lease_id_) + 1};
  snapshot_installed_ = false;
  PublishLease();
  applier_->Clear();
  lease_ended_.NotifyAll();
  for (const auto& [index, pending] : std::exchange(pending_, {})) {
    pending.commit->Finish(Unavailable("server ", setup_.self.server, " is no longer the primary"));
  }
  awaiting_lease_.WakeAll();
  awaiting_room_.WakeAll();
  changed_.NotifyAll();
}

void ReplicatedLog::NoteNewView() {
  const replication::View before = std::exchange(logged_view_, replica_.view());
  const replication::View& view = logged_view_;
  if (replica_.role() != Role::kPrimary) return;
  if (view.term != before.term && !replica_.was_handed_over()) ++takeovers_;
  std::vector<int> backups;
  for (const replication::ReplicaId& member : view.members) {
    if (member != view.primary) backups.push_back(member.server);
  }
  WriteLog(
      view.members.size() >= before.members.size() ? LogLevel::kInfo : LogLevel::kWarning,
      Cat("server ", setup_.self.server,
          view.term != before.term ? " has taken over partition " : " is the primary of partition ",
          partition_, ", with ",
          backups.empty() ? "no backup" : Cat("a backup on ", absl::StrJoin(backups, " and "))));
}

ReplicatedLog::ReplicationState ReplicatedLog::replication_state() const {
  using v1::ServerInfo;
  MutexLock lock(mutex_);
  ReplicationState result{
      snapshot_installed_ ? ServerInfo::STATE_SYNCED : ServerInfo::STATE_SYNCING, replica_.view(),
      replica_.Lags(), replica_.highest_attempt(), takeovers_};
  if (replica_.role() == Role::kBackup) result.state = ServerInfo::STATE_BACKUP;
  if (replica_.role() == Role::kPrimary) {
    result.state = loss_.ok() ? ServerInfo::STATE_SERVING : ServerInfo::STATE_LOST;
  }
  if (stopped_) result.state = ServerInfo::STATE_LOST;
  return result;
}

}  // namespace rowfleet
