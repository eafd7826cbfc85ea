#include "server/log/replicated_log.h"

#include "absl/strings/str_join.h"
#include "base/log.h"

namespace rowfleet {

using Role = replication::Replica::Role;

absl::Status Receipt::Await(const WaitLimit& limit) const {
  while (!done_.WaitUntil(After(kLimitCheckPeriod))) RF_RETURN_IF_ERROR(limit.Check());
  return status_;
}

ReplicatedLog::ReplicatedLog(Setup setup, StateMachine& state)
    : setup_(std::move(setup)),
      partition_(setup_.fleet.PartitionOf(setup_.self.server)),
      state_(state),
      replica_(setup_.self, setup_.first_view, setup_.options, LeaseTime()),
      logged_view_(setup_.first_view) {
  for (int copy = 0; copy < setup_.fleet.copies; ++copy) {
    const int server = setup_.fleet.ServerOf(partition_, copy);
    if (server == setup_.self.server) continue;
    links_.try_emplace(server, setup_.fleet.servers[server], setup_.credentials, setup_.seal);
  }
  desk_.emplace(setup_.store, setup_.store_credentials, ViewKey{setup_.seal.generation, partition_},
                [this](const replication::View& view) { OnView(view); });
  worker_ = std::thread([this] { Work(); });
  ticker_.emplace([this] { return Tick(); });
}

ReplicatedLog::~ReplicatedLog() {
  Stop();
  worker_.join();
}

void ReplicatedLog::Stop() {
  MutexLock lock(mutex_);
  stopped_ = true;
  EndTerm();
  work_arrived_.NotifyOne();
}

absl::Status ReplicatedLog::CheckPrimary() const {
  if (stopped_) return Unavailable("server ", setup_.self.server, " is stopping");
  if (replica_.role() == Role::kPrimary) return loss_;
  return Unavailable("server ", setup_.self.server, " is not the primary of partition ",
                     partition_);
}

absl::Status ReplicatedLog::CheckTerm(Term term) const {
  RF_RETURN_IF_ERROR(CheckPrimary());
  return term == term_ ? absl::OkStatus() : Unavailable("the primary has been replaced");
}

bool ReplicatedLog::IsOver(Term term) const {
  MutexLock lock(mutex_);
  return term != term_;
}

absl::Status ReplicatedLog::Pause(const WaitLimit& limit) {
  changed_.WaitUntil(mutex_, After(kLimitCheckPeriod));
  // The limit may call gRPC, or this log.
  mutex_.Unlock();
  absl::Status status = limit.Check();
  mutex_.Lock();
  return status;
}

absl::StatusOr<Term> ReplicatedLog::AwaitLease(const WaitLimit& limit) {
  MutexLock lock(mutex_);
  while (true) {
    RF_RETURN_IF_ERROR(CheckPrimary());
    const Time now = LeaseTime();
    if (now < replica_.ReadLease(now)) return term_;
    RF_RETURN_IF_ERROR(Pause(limit));
  }
}

Time ReplicatedLog::Lease() {
  MutexLock lock(mutex_);
  return CheckPrimary().ok() ? replica_.ReadLease(LeaseTime()) : Time();
}

absl::StatusOr<ReceiptPtr> ReplicatedLog::Append(Term term, const ParcelPtr& entry, Kind kind,
                                                 const WaitLimit& limit) {
  using replication::Limits;
  const auto receipt = std::make_shared<Receipt>();
  MutexLock lock(mutex_);
  while (true) {
    RF_RETURN_IF_ERROR(CheckTerm(term));
    const absl::StatusOr<replication::Index> index = replica_.Propose(
        entry, LeaseTime(), kind == Kind::kWrite ? Limits::kApply : Limits::kWaived);
    if (index.ok()) {
      waiters_.emplace(*index, Waiter{receipt, kind});
      Dispatch();
      return receipt;
    }
    if (!absl::IsResourceExhausted(index.status())) {
      return Unavailable(index.status().message(), " (--min-copies)");
    }
    RF_RETURN_IF_ERROR(Pause(limit));
  }
}

absl::Status ReplicatedLog::Drain(Term term, const WaitLimit& limit) {
  MutexLock lock(mutex_);
  for (const replication::Index last = replica_.log().last();;) {
    RF_RETURN_IF_ERROR(CheckTerm(term));
    if (replica_.log().applied >= last) return absl::OkStatus();
    RF_RETURN_IF_ERROR(Pause(limit));
  }
}

absl::Status ReplicatedLog::AwaitBackups(Term term, uint64_t lag, const WaitLimit& limit) {
  MutexLock lock(mutex_);
  while (true) {
    RF_RETURN_IF_ERROR(CheckTerm(term));
    const auto is_close = [lag](const auto& follower) { return follower.second <= lag; };
    if (std::ranges::all_of(replica_.Lags(), is_close)) return absl::OkStatus();
    RF_RETURN_IF_ERROR(Pause(limit));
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
  EndTerm();
  return true;
}

void ReplicatedLog::Receive(const replication::Message& message) {
  MutexLock lock(mutex_);
  if (stopped_) return;
  last_heard_ = LeaseTime();
  replica_.Receive(message, last_heard_);
  Dispatch();
}

void ReplicatedLog::OnDisconnected(const replication::Member& member) {
  MutexLock lock(mutex_);
  if (stopped_) return;
  replica_.OnDisconnected(member, LeaseTime());
  Dispatch();
}

void ReplicatedLog::OnView(const replication::View& view) {
  MutexLock lock(mutex_);
  if (stopped_) return;
  const Time now = LeaseTime();
  if (now - last_heard_ > setup_.options.silence) may_be_admitted_ = false;
  replica_.OnView(view, now);
  Dispatch();
}

Duration ReplicatedLog::Tick() {
  MutexLock lock(mutex_);
  if (stopped_) return kLongestWait;
  replica_.Tick(LeaseTime());
  Dispatch();
  return setup_.options.heartbeat / 2;
}

void ReplicatedLog::Dispatch() {
  for (replication::Action& action : replica_.TakeActions()) {
    if (auto* message = std::get_if<replication::Message>(&action)) {
      const auto link = links_.find(message->to.server);
      if (link != links_.end()) link->second.Send(std::move(*message));
    } else if (std::holds_alternative<replication::ReadView>(action)) {
      desk_->Ask(std::nullopt);
    } else if (auto* swap = std::get_if<replication::SwapView>(&action)) {
      desk_->Ask(std::move(swap->view));
    } else {
      if (std::holds_alternative<replication::Wipe>(action)) EndTerm();
      if (const auto* apply = std::get_if<replication::Apply>(&action)) {
        const auto waiter = waiters_.find(apply->index);
        if (waiter != waiters_.end() && waiter->second.kind == Kind::kControl) {
          waiters_.extract(waiter).mapped().receipt->Finish(absl::OkStatus());
        }
      }
      work_.push_back(std::move(action));
      work_arrived_.NotifyOne();
    }
  }
  if (replica_.view().epoch != logged_view_.epoch) NoteNewView();
  changed_.NotifyAll();
}

void ReplicatedLog::EndTerm() {
  term_ = Term{Raw(term_) + 1};
  may_be_admitted_ = false;
  work_.clear();
  for (const auto& [index, waiter] : std::exchange(waiters_, {})) {
    waiter.receipt->Finish(Unavailable("server ", setup_.self.server, " is no longer the primary"));
  }
  changed_.NotifyAll();
}

void ReplicatedLog::NoteNewView() {
  const replication::View before = std::exchange(logged_view_, replica_.view());
  const replication::View& view = logged_view_;
  if (replica_.role() != Role::kPrimary) return;
  if (view.reign != before.reign) ++takeovers_;
  std::vector<int> backups;
  for (const replication::Member& member : view.members) {
    if (member != view.primary) backups.push_back(member.server);
  }
  WriteLog(
      view.members.size() > before.members.size() ? LogLevel::kInfo : LogLevel::kWarning,
      Cat("server ", setup_.self.server,
          view.reign != before.reign ? " has taken over partition " : " leads partition ",
          partition_, ", with ",
          backups.empty() ? "no backup" : Cat("a backup on ", absl::StrJoin(backups, " and "))));
}

ReplicatedLog::Standing ReplicatedLog::standing() const {
  using v1::ServerInfo;
  MutexLock lock(mutex_);
  Standing standing{may_be_admitted_ ? ServerInfo::STATE_SYNCED : ServerInfo::STATE_SYNCING,
                    replica_.view(), replica_.Lags(), replica_.highest_attempt(), takeovers_};
  if (replica_.role() == Role::kBackup) standing.state = ServerInfo::STATE_BACKUP;
  if (replica_.role() == Role::kPrimary) {
    standing.state = loss_.ok() ? ServerInfo::STATE_SERVING : ServerInfo::STATE_LOST;
  }
  if (stopped_) standing.state = ServerInfo::STATE_LOST;
  return standing;
}

}  // namespace rowfleet
