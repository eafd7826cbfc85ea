#include "server/copy.h"

#include "server/snapshot.h"
#include "server/startup.h"

namespace rowfleet {

using Kind = ReplicatedLog::Kind;

replication::View FirstView(const FleetConfig& fleet, const v1::Directive& directive,
                            int partition) {
  const int server = fleet.ServerOf(partition, 0);
  const replication::Member founder{server, Incarnation{directive.incarnations(server)}};
  return {.primary = founder, .members = {founder}};
}

Copy::Copy(Equipment& server, const v1::Directive& directive, uint32_t attempt)
    : state_(server, Generation{directive.generation()}) {
  const ServerOptions& options = server.options;
  if (attempt > 0) state_.Wipe();
  if (options.fleet.copies > 1) {
    log_.emplace(
        ReplicatedLog::Setup{
            .fleet = options.fleet,
            .credentials = server.credentials,
            .store_credentials = server.view_store_credentials,
            .store = *ViewStoreOf(options),
            .seal = {Generation{directive.generation()}, directive.key()},
            .self = {options.server_id, server.incarnation, attempt},
            .first_view = FirstView(options.fleet, directive, server.partition()),
            .options = {.min_copies = options.min_copies},
            .on_broken = [&server](const absl::Status& fault) { server.lifetime.End(fault); }},
        state_);
  }
  RenewLeases();
}

void Copy::Stop() {
  stopped_.Set();
  if (log_) log_->Stop();
  state_.Stop();
}

void Copy::RenewLeases() {
  if (stopped_.IsSet()) return;
  state_.shard().RenewLeases(log_ ? log_->Lease() : LeaseTime() + Segment::kLease);
}

absl::StatusOr<Term> Copy::AwaitLease(const WaitLimit& limit) {
  return log_ ? log_->AwaitLease(limit) : Term{};
}

absl::Status Copy::Confirm(Term term, const WaitLimit& limit) {
  RF_ASSIGN_OR_RETURN(const Term now, AwaitLease(limit));
  return now == term ? absl::OkStatus() : Unavailable("the primary has been replaced");
}

absl::Status Copy::Excuse(const absl::Status& status) {
  const bool steps_down = absl::IsDataLoss(status) && log_ && log_->StepDown(status);
  return steps_down ? Unavailable(status.message()) : status;
}

absl::Status Copy::WhileStill(Term term, const WaitLimit& limit, const Reading& read) {
  return gate_.WhileShut(limit, [&] {
    if (log_) RF_RETURN_IF_ERROR(log_->Drain(term, limit));
    RF_RETURN_IF_ERROR(Excuse(read([&] {
      gate_.NoteProgress();
      return IsOver(term) ? Unavailable("the primary has been replaced") : limit.Check();
    })));
    return Confirm(term, limit);
  });
}

absl::StatusOr<ReceiptPtr> Copy::Write(Term term, const std::shared_ptr<CheckedWrite>& write,
                                       const WaitLimit& limit) {
  return gate_.Pass(limit, [&] { return WriteNow(term, write, limit); });
}

absl::StatusOr<ReceiptPtr> Copy::WriteNow(Term term, const std::shared_ptr<CheckedWrite>& write,
                                          const WaitLimit& limit) {
  Shard& shard = state_.shard();
  if (!log_) return Receipt::Done(write->ApplyTo(shard).status);
  MutexLock lock(order_mutex_);
  if (pending_change_ != nullptr) {
    const absl::Status status = pending_change_->Await(limit);
    if (!pending_change_->IsDone()) return status;
    pending_change_.reset();
  }
  // Users' code is not replayed. It runs here, on the state that its entry will meet.
  std::optional<CodeOutcome> code;
  if (const auto table = shard.FindTable(write->table()); table.ok() && (*table)->push_code) {
    RF_RETURN_IF_ERROR(log_->Drain(term, limit));
    code = shard.Rehearse(write->entry());
    if (absl::Status status = Excuse(code->status); absl::IsUnavailable(status)) return status;
  }
  write->Pack(std::move(code));
  return log_->Append(term, write, Kind::kWrite, limit);
}

absl::StatusOr<ReceiptPtr> Copy::Submit(Term term, const v1::LogEntry& entry, Kind kind,
                                        const WaitLimit& limit) {
  const auto parcel = std::make_shared<Parcel>();
  parcel->Add(entry);
  if (log_) return log_->Append(term, parcel, kind, limit);
  if (kind == Kind::kControl) return Receipt::Done(state_.Apply(*parcel).status);
  MutexLock lock(apply_mutex_);
  return Receipt::Done(state_.Apply(*parcel).status);
}

absl::Status Copy::Direct(Term term, const v1::Directive& directive, const WaitLimit& limit) {
  const v1::Directive last = state_.directive();
  if (directive.version() <= last.version()) return absl::OkStatus();
  v1::LogEntry entry;
  *entry.mutable_directive() = directive;
  ReceiptPtr receipt;
  if (directive.committed_change() == last.committed_change()) {
    RF_ASSIGN_OR_RETURN(receipt, Submit(term, entry, Kind::kBookkeeping, limit));
  } else {
    MutexLock lock(order_mutex_);
    RF_ASSIGN_OR_RETURN(receipt, Submit(term, entry, Kind::kBookkeeping, limit));
    pending_change_ = receipt;
  }
  return receipt->Await(limit);
}

absl::Status Copy::Stage(Term term, const v1::Change& change, const WaitLimit& limit) {
  v1::LogEntry entry;
  *entry.mutable_stage() = change;
  // Backups join only after the preloading.
  const Kind kind = state_.directive().preloaded() ? Kind::kWrite : Kind::kBookkeeping;
  RF_ASSIGN_OR_RETURN(const ReceiptPtr receipt, Submit(term, entry, kind, limit));
  RF_RETURN_IF_ERROR(receipt->Await(limit));
  return state_.AwaitStaged(change.number(), limit);
}

absl::Status Copy::Save(Term term, const v1::LogEntry& entry, const WaitLimit& limit) {
  RF_ASSIGN_OR_RETURN(const ReceiptPtr receipt, Submit(term, entry, Kind::kControl, limit));
  return receipt->Await(limit);
}

absl::Status Copy::Sum(Term term, uint64_t run, const WaitLimit& limit) {
  constexpr size_t kRangeBytes = 4 << 20;
  constexpr uint64_t kMostEntriesAhead = 256;
  if (!log_) return FailedPrecondition("the fleet has one copy, and so nothing to compare");
  v1::LogEntry entry;
  v1::LogEntry::Sum& sum = *entry.mutable_sum();
  sum.set_run(run);
  RangeCursor cursor(state_.shard());
  while (true) {
    RF_ASSIGN_OR_RETURN(const ReceiptPtr receipt, Submit(term, entry, Kind::kBookkeeping, limit));
    RF_RETURN_IF_ERROR(receipt->Await(limit));
    if (sum.last()) return absl::OkStatus();
    // The window does not count the work that these make, so the backups are waited for.
    RF_RETURN_IF_ERROR(log_->AwaitBackups(term, kMostEntriesAhead, limit));
    const std::optional<RowRange> range = cursor.Next(state_.shard(), kRangeBytes);
    if (range) *sum.mutable_range() = *range;
    sum.set_last(!range);
  }
}

}  // namespace rowfleet
