#include "server/replica/partition_replica.h"

#include "absl/cleanup/cleanup.h"
#include "server/replica/state_transfer.h"

namespace rowfleet {

using Kind = ReplicatedLog::Kind;

namespace {

replication::Options ReplicationOptionsOf(const ServerContext& server) {
  const ServerOptions& options = server.options;
  replication::Options result{.heartbeat = std::min(Duration(100), options.lease * 2 / 3),
                              .lease = options.lease,
                              .silence = options.failure_timeout,
                              .lag = options.max_lag,
                              .tail_bytes = options.log_tail,
                              .min_copies = options.min_copies,
                              .rebalance_after = options.rebalance_after};
  if (options.rebalance_after > Duration(0))
    result.preferred_server = options.fleet.ServerOf(server.partition(), 0);
  return result;
}

}  // namespace

replication::View FirstView(const FleetConfig& fleet, const v1::Directive& directive,
                            int partition) {
  const int server = fleet.ServerOf(partition, 0);
  const replication::ReplicaId first_primary{server, Incarnation{directive.incarnations(server)}};
  return {.primary = first_primary, .members = {first_primary}};
}

PartitionReplica::PartitionReplica(ServerContext& server, const v1::Directive& directive,
                                   uint32_t attempt)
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
            .generation_key = {Generation{directive.generation()}, directive.key()},
            .self = {options.server_id, server.incarnation, attempt},
            .first_view = FirstView(options.fleet, directive, server.partition()),
            .options = ReplicationOptionsOf(server),
            .features = server.features,
            .check_joiner = std::bind_front(&PartitionReplica::CheckMayJoin, this),
            .on_broken = [&server](const absl::Status& fault) { server.shutdown.Request(fault); }},
        state_);
  }
  RenewLeases();
}

void PartitionReplica::Stop() {
  stopped_.Set();
  if (log_) log_->Stop();
  state_.Stop();
}

absl::Status PartitionReplica::CheckMayJoin(int server_id, const Features& features) const {
  return Annotate(CheckFeatures(server_id, features, state_.directive().enabled_features()),
                  "the fleet uses a newer feature");
}

void PartitionReplica::RenewLeases() {
  if (!log_) state_.SetLease(Time::max());
}

absl::StatusOr<LeaseId> PartitionReplica::AwaitLease(const WaitLimit& limit) {
  return log_ ? log_->AwaitLease(limit) : LeaseId{};
}

absl::Status PartitionReplica::Confirm(LeaseId lease_id, const WaitLimit& limit) {
  RF_ASSIGN_OR_RETURN(const LeaseId now, AwaitLease(limit));
  return now == lease_id ? absl::OkStatus() : Unavailable("the primary has been replaced");
}

absl::Status PartitionReplica::StepDownOnDeviceFault(const absl::Status& status) {
  const bool steps_down = IsDeviceFault(status) && log_ && log_->StepDown(status);
  return steps_down ? Unavailable(status.message()) : status;
}

absl::StatusOr<CommitFuturePtr> PartitionReplica::Write(
    LeaseId lease_id, const std::shared_ptr<ValidatedWrite>& write, const WaitLimit& limit) {
  // A withdrawal from a step writes no row, and must not wait for the handler.
  const bool writes_rows = !std::holds_alternative<AbortStep>(write->mutation());
  for (Shard::TablePtr table = write->checked_table();;) {
    std::optional<TableLocks::Ticket> ticket;
    if (table->custom_push != nullptr && writes_rows) {
      RF_RETURN_IF_ERROR(ticket.emplace(table_locks_, table->id).Await(limit));
      if (write->goes_through_handler())
        RF_RETURN_IF_ERROR(RunCustomHandler(lease_id, *table, *write, limit));
    }
    RF_ASSIGN_OR_RETURN(CommitFuturePtr commit, WriteNow(lease_id, *table, write, limit));
    if (commit != nullptr) return commit;
    if (write->is_reduced()) return ReducedForOtherHandlerError();
    write->SetCustomResult(std::nullopt);
    RF_ASSIGN_OR_RETURN(table, state_.shard().FindTable(table->id));
  }
}

bool PartitionReplica::IsCurrent(const ShardTable& table) {
  return state_.shard().FindTable(table.id).value_or(nullptr).get() == &table;
}

absl::Status PartitionReplica::RunCustomHandler(LeaseId lease_id, const ShardTable& table,
                                                ValidatedWrite& write, const WaitLimit& limit) {
  // The handler must see the rows to which its result will be applied.
  if (log_) RF_RETURN_IF_ERROR(log_->Drain(lease_id, limit));
  // The handler is waited for even if the caller has gone. Most likely the caller is sending the
  // write again, and would only have the handler do the same work twice.
  const auto check_serving = [&]() -> absl::Status {
    RF_RETURN_IF_ERROR(WaitLimit{limit.deadline, limit.abandon}.Check());
    return IsOver(lease_id) ? Unavailable("the primary has been replaced") : absl::OkStatus();
  };
  // A result for a table that has changed is never applied, so there is no need to wait for it.
  const auto watch = [&] {
    return IsCurrent(table) ? check_serving() : Aborted("the table has changed");
  };
  if (!IsCurrent(table)) return absl::OkStatus();
  CustomHandlerResult result = state_.shard().RunCustomHandler(table, write.mutation(), watch);
  RF_RETURN_IF_ERROR(check_serving());
  if (absl::Status status = StepDownOnDeviceFault(result.status); absl::IsUnavailable(status))
    return status;
  write.SetCustomResult(std::move(result));
  return absl::OkStatus();
}

absl::StatusOr<CommitFuturePtr> PartitionReplica::WriteNow(
    LeaseId lease_id, const ShardTable& table, const std::shared_ptr<ValidatedWrite>& write,
    const WaitLimit& limit) {
  if (!log_) {
    Shard::Applied applied = state_.shard().Apply(write->AsChange(&table));
    return applied.is_stale ? nullptr : CommitFuture::Done(std::move(applied.status));
  }
  const absl::Cleanup send_after_the_lock = [this] { log_->RunQueued(); };
  MutexLock lock(order_mutex_);
  if (pending_change_ != nullptr) {
    const absl::Status status = pending_change_->Await(limit);
    if (!pending_change_->IsDone()) return status;
    pending_change_.reset();
  }
  if (!IsCurrent(table)) return CommitFuturePtr();
  write->Pack();
  return log_->Propose(lease_id, write, Kind::kWrite, limit);
}

absl::StatusOr<CommitFuturePtr> PartitionReplica::Submit(LeaseId lease_id,
                                                         const v1::LogEntry& entry, Kind kind,
                                                         const WaitLimit& limit) {
  const auto payload = std::make_shared<LogPayload>();
  payload->Add(entry);
  if (log_) return log_->Append(lease_id, payload, kind, limit);
  if (kind == Kind::kControl) return CommitFuture::Done(state_.ApplyEntry(*payload).status);
  MutexLock lock(apply_mutex_);
  return CommitFuture::Done(state_.ApplyEntry(*payload).status);
}

absl::Status PartitionReplica::ApplyDirective(LeaseId lease_id, const v1::Directive& directive,
                                              const WaitLimit& limit) {
  const v1::Directive last = state_.directive();
  if (directive.version() <= last.version()) return absl::OkStatus();
  v1::LogEntry entry;
  *entry.mutable_directive() = directive;
  CommitFuturePtr commit;
  if (directive.committed_change() == last.committed_change()) {
    RF_ASSIGN_OR_RETURN(commit, Submit(lease_id, entry, Kind::kBookkeeping, limit));
  } else {
    MutexLock lock(order_mutex_);
    RF_ASSIGN_OR_RETURN(commit, Submit(lease_id, entry, Kind::kBookkeeping, limit));
    pending_change_ = commit;
  }
  return commit->Await(limit);
}

absl::Status PartitionReplica::Stage(LeaseId lease_id, const v1::Change& change,
                                     const WaitLimit& limit) {
  v1::LogEntry entry;
  *entry.mutable_stage() = change;
  // Backups join only after the preloading.
  const Kind kind = state_.directive().preloaded() ? Kind::kWrite : Kind::kBookkeeping;
  RF_ASSIGN_OR_RETURN(const CommitFuturePtr commit, Submit(lease_id, entry, kind, limit));
  RF_RETURN_IF_ERROR(commit->Await(limit));
  RF_RETURN_IF_ERROR(state_.AwaitStaged(change.number(), limit));
  // A backup that was not ready when the change is committed would hold up every write.
  return log_ ? log_->AwaitPrepared(lease_id, limit) : absl::OkStatus();
}

absl::Status PartitionReplica::ReplicateControllerState(LeaseId lease_id, const v1::LogEntry& entry,
                                                        const WaitLimit& limit) {
  RF_ASSIGN_OR_RETURN(const CommitFuturePtr commit, Submit(lease_id, entry, Kind::kControl, limit));
  return commit->Await(limit);
}

absl::Status PartitionReplica::ChecksumAllCopies(LeaseId lease_id, uint64_t run,
                                                 const WaitLimit& limit) {
  constexpr size_t kRangeBytes = 4 << 20;
  constexpr uint64_t kMostEntriesAhead = 256;
  if (!log_) return FailedPrecondition("the fleet has one copy, and so nothing to compare");
  v1::LogEntry entry;
  v1::LogEntry::Sum& sum = *entry.mutable_sum();
  sum.set_run(run);
  RangeCursor cursor(state_.shard());
  while (true) {
    RF_ASSIGN_OR_RETURN(const CommitFuturePtr commit,
                        Submit(lease_id, entry, Kind::kBookkeeping, limit));
    RF_RETURN_IF_ERROR(commit->Await(limit));
    if (sum.last()) return absl::OkStatus();
    // The log's window does not count the work of summing, so wait for the backups here.
    RF_RETURN_IF_ERROR(log_->AwaitBackups(lease_id, kMostEntriesAhead, limit));
    const std::optional<TableRange> range = cursor.Next(state_.shard(), kRangeBytes);
    if (range) *sum.mutable_range() = *range;
    sum.set_last(!range);
  }
}

}  // namespace rowfleet
