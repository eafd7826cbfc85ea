#include "server/storage/shard.h"

#include <algorithm>
#include <functional>

#include "base/status.h"
#include "server/storage/custom_handler_runner.h"
#include "server/storage/keyed_row_store.h"
#include "server/storage/table_writer.h"

namespace rowfleet {
namespace {

// The id of a mutation that brings rows, and nothing for any other.
std::optional<WriteId> IdOf(const Mutation& mutation) {
  if (const auto* write = std::get_if<WriteRows>(&mutation)) return write->id;
  const auto* step_rows = std::get_if<AddStepRows>(&mutation);
  if (step_rows == nullptr) return std::nullopt;
  return WriteId{step_rows->ticket.client, step_rows->ticket.sequence, step_rows->chunk,
                 step_rows->ticket.group.table};
}

using Pusher = std::function<absl::Status(const PushedRows&, std::optional<double> learning_rate)>;

// Buffers a chunk of a step, and calls `push` if that completes the step.
void BufferStepRows(SyncStepBuffer& steps, const AddStepRows& step_rows, const Pusher& push) {
  steps.AddChunk(
      step_rows.ticket, step_rows.chunk, step_rows.chunks, step_rows.rows,
      [&](std::span<const BufferedRows* const> chunks, std::optional<double> learning_rate) {
        const absl::StatusOr<JoinedChunks> all = JoinedChunks::Of(chunks);
        return all.ok() ? push(all->pushed(), learning_rate) : all.status();
      });
}

}  // namespace

Shard::Applied Shard::Apply(Change change) {
  // Freeing a large table is slow, so a table that the mutation drops is kept until the locks are
  // released.
  std::vector<TablePtr> before;
  if (const auto* put = std::get_if<PutTable>(change.mutation)) {
    before = {FindTable(put->table->spec.name).value_or(nullptr)};
  } else if (!IdOf(*change.mutation)) {
    before = Tables();
  }
  MutexLock lock(queue_mutex_);
  queue_.push_back(&change);
  for (const uint64_t own_turn = turns_begun_ + 1; turns_ended_ < own_turn;) {
    if (turns_begun_ > turns_ended_) {
      turn_ended_.Wait(queue_mutex_);
      continue;
    }
    ++turns_begun_;
    const std::vector<Change*> changes = std::exchange(queue_, {});
    queue_mutex_.Unlock();
    ApplyAll(changes);
    queue_mutex_.Lock();
    ++turns_ended_;
    turn_ended_.NotifyAll();
  }
  return change.applied;
}

void Shard::ApplyAll(std::span<Change* const> changes) {
  MutexLock lock(apply_mutex_);
  const uint64_t endings = steps_.endings();
  for (Change* const change : changes) {
    const absl::Status thrown = CatchExceptions([&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      ApplyOne(*change);
      return absl::OkStatus();
    });
    if (!thrown.ok()) change->applied = {thrown, thrown};
  }
  FinishBatch();
  if (steps_.endings() != endings) awaiting_steps_.WakeAll();
}

void Shard::ApplyOne(Change& change) {
  change.applied = std::visit(
      [&](const auto& mutation) ABSL_NO_THREAD_SAFETY_ANALYSIS {
        if constexpr (requires { mutation.acknowledged; }) {
          return ApplyRows(change, *IdOf(*change.mutation));
        } else {
          FinishBatch();
          return Applied{ApplyLocked(mutation)};
        }
      },
      *change.mutation);
}

void Shard::FinishBatch() {
  batch_.Apply(pool_);
  for (Change* const change : batched_) {
    if (change->applied.fault.ok()) continue;
    change->applied.status = change->applied.fault;
    dedup_table_.Forget(*IdOf(*change->mutation));
  }
  batched_.clear();
}

Shard::Applied Shard::ApplyRows(Change& change, const WriteId& id) {
  DedupTable::Verdict verdict = dedup_table_.Check(id);
  if (verdict == DedupTable::Verdict::kDuplicate) {
    FinishBatch();  // The first try may be in it, and may yet fail.
    verdict = dedup_table_.Check(id);
  }
  if (verdict == DedupTable::Verdict::kClientGone) return {ClientGoneError()};
  if (verdict == DedupTable::Verdict::kDuplicate) return {};
  // The table is looked up again, because the handler that counts is the one that it has at this
  // point in the order of mutations.
  const absl::StatusOr<TablePtr> found = FindTable(id.table);
  if (!found.ok()) return {found.status()};
  const ShardTable& table = **found;
  if (change.expected != nullptr && change.expected != &table) return {.is_stale = true};
  if (table.rule.kind == UpdateRule::Kind::kReadOnly) return {ReadOnlyError()};
  if (const auto* step_rows = std::get_if<AddStepRows>(change.mutation)) {
    TableWriter writer(table, HeldRowsOf(table), step_rows->unix_ms, change.custom_result);
    BufferStepRows(steps_, *step_rows,
                   [&](const PushedRows& all, std::optional<double> learning_rate)
                       ABSL_NO_THREAD_SAFETY_ANALYSIS {
                         FinishBatch();
                         return writer.Push(all, learning_rate);
                       });
    dedup_table_.Record(id, step_rows->acknowledged);
    return {absl::OkStatus(), writer.fault()};
  }
  const auto& write = std::get<WriteRows>(*change.mutation);
  const absl::StatusOr<ArrayIndex> array = table.FindArray(write.state, write.row_bytes);
  if (!array.ok()) return {array.status()};
  steps_.Fence(id.table, id.client, write.acknowledged);
  TableWriter writer(table, HeldRowsOf(table), write.unix_ms, change.custom_result);
  if (std::optional<RowWrite> deferred = writer.Defer(write, *array)) {
    // In this order, a want of memory leaves neither a record nor a write.
    batched_.push_back(&change);
    dedup_table_.Record(id, write.acknowledged);
    deferred->fault = &change.applied.fault;
    batch_.Add(*found, *std::move(deferred));
    return {};
  }
  FinishBatch();
  const absl::Status status = writer.Apply(write);
  if (status.ok()) dedup_table_.Record(id, write.acknowledged);
  return {status, writer.fault()};
}

bool Shard::IsReadyFor(TableId table) {
  if (!apply_mutex_.TryLock()) return false;
  apply_mutex_.Unlock();
  const absl::StatusOr<TablePtr> found = FindTable(table);
  return found.ok() && (*found)->store->device().is_host();
}

CustomHandlerResult Shard::RunCustomHandler(const ShardTable& table, const Mutation& mutation,
                                            const HandlerPool::Watch& watch) {
  // This stands if the handler is not needed. It is used only if a client's death, before the
  // mutation is applied, makes the mutation complete a step after all.
  CustomHandlerResult outcome{Aborted("the members of the step have changed")};
  SyncStepBuffer steps;
  const auto* step_rows = std::get_if<AddStepRows>(&mutation);
  {
    MutexLock lock(apply_mutex_);
    if (dedup_table_.Check(*IdOf(mutation)) != DedupTable::Verdict::kNew) return outcome;
    if (step_rows != nullptr) steps = steps_.CopyOf(step_rows->ticket.group);
  }
  const Pusher run = [&](const PushedRows& pushed, std::optional<double> learning_rate) {
    outcome = RunCustomPushHandler(table, pushed, learning_rate, watch);
    return absl::OkStatus();
  };
  if (step_rows != nullptr) {
    BufferStepRows(steps, *step_rows, run);
  } else {
    const auto& write = std::get<WriteRows>(mutation);
    run(write.pushed, write.learning_rate).IgnoreError();
  }
  return outcome;
}

absl::Status Shard::ApplyLocked(const AbortStep& abort) {
  if (dedup_table_.IsGone(abort.ticket.client)) return ClientGoneError();
  RF_RETURN_IF_ERROR(FindTable(abort.ticket.group.table).status());
  steps_.Withdraw(abort.ticket, abort.reason, abort.highest_used);
  return absl::OkStatus();
}

absl::Status Shard::ApplyLocked(const PutTable& put) {
  const TablePtr old = FindTable(put.table->spec.name).value_or(nullptr);
  if (old != nullptr && old->id != put.table->id) Retire(*old);
  MutexLock lock(catalogue_mutex_);
  if (Segment* segment = put.table->store->segment().get()) {
    segment->SetHasPullHandler(!put.table->pull_rule.is_read());
    segment->Renew(lease_);
  }
  if (old != nullptr) tables_.erase(old->id);
  tables_[put.table->id] = put.table;
  table_ids_[put.table->spec.name] = put.table->id;
  return absl::OkStatus();
}

absl::Status Shard::ApplyLocked(const DropTable& drop) {
  RF_ASSIGN_OR_RETURN(const TablePtr old, FindTable(drop.table));
  Retire(*old);
  MutexLock lock(catalogue_mutex_);
  tables_.erase(drop.table);
  table_ids_.erase(old->spec.name);
  return absl::OkStatus();
}

absl::Status Shard::ApplyLocked(const PutPolicy& put) {
  MutexLock lock(catalogue_mutex_);
  policies_.insert_or_assign(put.policy.name(), put.policy);
  return absl::OkStatus();
}

absl::Status Shard::ApplyLocked(const PutAll& all) {
  absl::Status status;
  for (const PutPolicy& policy : all.policies) status.Update(ApplyLocked(policy));
  for (const PutTable& table : all.tables) status.Update(ApplyLocked(table));
  return status;
}

absl::Status Shard::ApplyLocked(const LiveClients& live_clients) {
  dedup_table_.SetLiveClients(live_clients);
  steps_.SetLiveClients(live_clients);
  return absl::OkStatus();
}

absl::Status Shard::ApplyLocked(const Clear& /*clear*/) {
  dedup_table_ = DedupTable();
  MutexLock lock(catalogue_mutex_);
  for (const auto& [id, table] : tables_) Retire(*table);
  tables_.clear();
  table_ids_.clear();
  policies_.clear();
  held_rows_.clear();
  lease_ = {};
  return absl::OkStatus();
}

void Shard::Retire(const ShardTable& table) {
  if (Segment* segment = table.store->segment().get()) segment->Retire();
  steps_.DropTable(table.id);
  dedup_table_.DropTable(table.id);
}

void Shard::RenewLeases(Time expiry) {
  MutexLock lock(catalogue_mutex_);
  lease_ = expiry;
  for (const auto& [id, table] : tables_) {
    if (Segment* segment = table->store->segment().get()) segment->Renew(expiry);
  }
}

Shard::Metadata Shard::CopyMetadata() {
  MutexLock lock(apply_mutex_);
  return {dedup_table_, steps_};
}

void Shard::RestoreMetadata(Metadata metadata) {
  MutexLock lock(apply_mutex_);
  dedup_table_ = std::move(metadata.dedup_table);
  steps_ = std::move(metadata.steps);
}

void Shard::SetHeldRows(const ShardTable& table, int64_t rows) {
  MutexLock lock(catalogue_mutex_);
  held_rows_[table.id] = rows;
  if (rows == table.store->size()) held_rows_.erase(table.id);
}

int64_t Shard::HeldRowsOf(const ShardTable& table) const {
  MutexLock lock(catalogue_mutex_);
  const auto found = held_rows_.find(table.id);
  return found == held_rows_.end() ? table.store->size() : found->second;
}

absl::Status Shard::ReadWhole(const std::function<absl::Status()>& read) {
  absl::Status status = read();
  if (!absl::IsAborted(status)) return status;
  MutexLock lock(apply_mutex_);
  return read();
}

absl::Status Shard::Gather(const ShardTable& table, ArrayIndex array, const Lookup& lookup,
                           const LookupIds& ids) {
  return ReadWhole([&] { return table.store->Gather(array, lookup, ids); });
}

absl::StatusOr<std::vector<int64_t>> Shard::CopyRange(const ShardTable& table, ArrayIndex array,
                                                      RowRange range, std::byte* out) {
  absl::StatusOr<std::vector<int64_t>> ids;
  RF_RETURN_IF_ERROR(ReadWhole([&] {
    ids = table.store->CopyRange(array, range, out);
    return ids.status();
  }));
  return ids;
}

absl::Status Shard::Contains(const ShardTable& table, std::span<const int64_t> keys,
                             std::byte* found) {
  return ReadWhole([&] { return table.store->keyed()->Contains(keys, found); });
}

void Shard::BetweenMutations(const std::function<void()>& work) {
  MutexLock lock(apply_mutex_);
  work();
}

StepState Shard::FindStep(const StepTicket& ticket, const Waker& waker) {
  MutexLock lock(apply_mutex_);
  StepState state = steps_.Find(ticket);
  if (state.kind == StepState::Kind::kWaiting) awaiting_steps_.Add(waker);
  return state;
}

absl::StatusOr<int64_t> Shard::CountNonzero(const ShardTable& table, ArrayIndex array) {
  // The lock is taken for one piece at a time, so that pushes go on in between.
  constexpr size_t kPieceBytes = 64 << 20;
  const RowStore& store = *table.store;
  int64_t count = 0;
  const auto count_piece = [&](RowRange piece) {
    MutexLock lock(apply_mutex_);
    RF_ASSIGN_OR_RETURN(const int64_t more, store.CountNonzero(array, piece));
    count += more;
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(
      ForEachPiece(store.size(), store.arrays()[array].row_bytes(), kPieceBytes, count_piece));
  return count;
}

absl::StatusOr<Shard::TablePtr> Shard::FindTable(TableId id) const {
  MutexLock lock(catalogue_mutex_);
  if (const auto found = tables_.find(id); found != tables_.end()) return found->second;
  return NotFound("there is no table with id ", id, "; it has been deleted or replaced");
}

absl::StatusOr<Shard::TablePtr> Shard::FindTable(const std::string& name) const {
  MutexLock lock(catalogue_mutex_);
  if (const auto id = table_ids_.find(name); id != table_ids_.end()) return tables_.at(id->second);
  return NotFound("there is no table ", Quote(name));
}

std::vector<Shard::TablePtr> Shard::Tables() const {
  MutexLock lock(catalogue_mutex_);
  std::vector<TablePtr> tables;
  tables.reserve(tables_.size());
  for (const auto& [id, table] : tables_) tables.push_back(table);
  return tables;
}

int64_t Shard::table_count() const {
  MutexLock lock(catalogue_mutex_);
  return std::ssize(tables_);
}

absl::StatusOr<Policy> Shard::FindPolicy(const std::string& name) const {
  MutexLock lock(catalogue_mutex_);
  if (const auto found = policies_.find(name); found != policies_.end()) return found->second;
  return NotFound("the fleet has no policy ", Quote(name), "; register its partition book first");
}

std::vector<Policy> Shard::Policies() const {
  MutexLock lock(catalogue_mutex_);
  std::vector<Policy> policies;
  policies.reserve(policies_.size());
  for (const auto& [name, policy] : policies_) policies.push_back(policy);
  return policies;
}

absl::StatusOr<Policy> Shard::PolicyFor(const TableSpec& spec) const {
  if (spec.keyed) {
    if (const int64_t capacity = spec.keyed->capacity.value_or(partitions_);
        capacity < partitions_) {
      return InvalidArgument("the capacity is ", capacity, ", and each of the fleet's ",
                             partitions_, " partitions needs room for a key");
    }
    return Policy::Hashed(partitions_);
  }
  const int64_t rows = spec.shape[0];
  if (spec.policy == "range") return Policy::Range(rows, partitions_, spec.weights);
  if (spec.policy == "interleaved") return Policy::Interleaved(rows, partitions_);
  RF_ASSIGN_OR_RETURN(Policy policy, FindPolicy(spec.policy));
  if (policy.rows() != rows) {
    return InvalidArgument("the shape has ", rows, " rows, and the policy ", Quote(spec.policy),
                           " has ", policy.rows());
  }
  return policy;
}

}  // namespace rowfleet
