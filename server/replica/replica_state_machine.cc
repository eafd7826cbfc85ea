#include "server/replica/replica_state_machine.h"

#include "net/shm/segment.h"
#include "server/replica/state_transfer.h"
#include "server/replica/validated_write.h"

namespace rowfleet {
namespace {

// A piece of a snapshot is small enough to stay in the cache on its way, and to delay no write for
// long.
constexpr size_t kPieceBytes = 2 << 20;

LiveClients LiveClientsOf(const v1::Directive& directive) {
  LiveClients live_clients{ClientId{directive.next_client_id()}};
  for (const uint64_t client : directive.live_clients()) live_clients.ids.insert(ClientId{client});
  return live_clients;
}

absl::Status UnknownEntryError() { return Internal("the entry is of no kind known here"); }

// Only a write has parts after its message.
bool IsWriteEntry(const LogPayload* entry) { return entry->parts.size() > 1; }

// Gives the entry's write if it is one that has come from another copy.
std::optional<v1::LogEntry::Write> ParseWrite(const LogPayload& payload) {
  v1::LogEntry entry;
  if (!IsWriteEntry(&payload) || !MergePieces(payload.parts[0], entry).ok() || !entry.has_write())
    return std::nullopt;
  return std::move(*entry.mutable_write());
}

}  // namespace

ReplicaStateMachine::ReplicaStateMachine(ServerContext& server, Generation generation)
    : server_(server),
      generation_(generation),
      shard_(server.options.fleet.partitions(), server.pool) {}

ReplicaStateMachine::~ReplicaStateMachine() { Wipe(); }

void ReplicaStateMachine::Stop() {
  stopped_.Set();
  shard_.RenewLeases(Time());
}

void ReplicaStateMachine::SetLease(Time expiry) {
  if (!stopped_.IsSet()) shard_.RenewLeases(std::min(expiry, LeaseTime() + Segment::kLease));
}

bool ReplicaStateMachine::IsPreparing() const {
  MutexLock lock(mutex_);
  return staged_ != nullptr && !staged_->IsDone();
}

bool ReplicaStateMachine::IsQuick(const LogPayload& entry) {
  constexpr size_t kMostBytes = 32 << 10;
  if (entry.bytes() > kMostBytes) return false;
  // The smallest chunk may complete the largest step.
  if (const auto* own = dynamic_cast<const ValidatedWrite*>(&entry))
    return std::holds_alternative<WriteRows>(own->mutation()) && shard_.IsReadyFor(own->table());
  const std::optional<v1::LogEntry::Write> write = ParseWrite(entry);
  return write && !write->header().has_step() &&
         shard_.IsReadyFor(TableId{write->header().table_id()});
}

std::vector<StateMachine::Result> ReplicaStateMachine::Apply(
    std::span<const LogPayload* const> entries) {
  std::vector<Result> results;
  results.reserve(entries.size());
  while (results.size() < entries.size()) {
    const std::span<const LogPayload* const> rest = entries.subspan(results.size());
    const size_t before = results.size();
    const absl::Status thrown = CatchExceptions([&] {
      if (!awaits_head_) ApplyWrites(rest, results);
      if (results.size() == before) results.push_back(ApplyEntry(*rest[0]));
      return absl::OkStatus();
    });
    if (!thrown.ok()) results.push_back({thrown, Fault::kLacksWrite});
  }
  return results;
}

void ReplicaStateMachine::ApplyWrites(std::span<const LogPayload* const> entries,
                                      std::vector<Result>& results) {
  struct Write {
    const ValidatedWrite* validated = nullptr;
    std::shared_ptr<const ValidatedWrite> unpacked = nullptr;
    Shard::Change change = {};
  };
  // A write changes no table's definition, so all can be unpacked before the first is applied.
  std::vector<Write> writes(std::ranges::find_if_not(entries, IsWriteEntry) - entries.begin());
  std::vector<Shard::Change*> changes;
  for (size_t i = 0; i < writes.size(); ++i) {
    Write& write = writes[i];
    if (const auto* own = dynamic_cast<const ValidatedWrite*>(entries[i])) {
      write.validated = own;
    } else if (std::optional<v1::LogEntry::Write> parsed = ParseWrite(*entries[i])) {
      const auto unpacked =
          ValidatedWrite::Unpack(*std::move(parsed), *entries[i], shard_, server_);
      write.change.applied.status = unpacked.status();
      write.unpacked = unpacked.value_or(nullptr);
      write.validated = write.unpacked.get();
    } else {
      write.change.applied.fault = UnknownEntryError();
    }
    if (write.validated == nullptr) continue;
    write.change = write.validated->AsChange();
    changes.push_back(&write.change);
  }
  if (!changes.empty()) shard_.ApplyAll(changes);
  for (const Write& write : writes) {
    if (write.validated != nullptr) write.validated->DropMutation();
    const Shard::Applied& applied = write.change.applied;
    results.push_back(applied.fault.ok() ? Result{applied.status}
                                         : Result{applied.fault, Fault::kLacksWrite});
  }
}

StateMachine::Result ReplicaStateMachine::ApplyEntry(const LogPayload& payload) {
  if (awaits_head_) return {};
  v1::LogEntry entry;
  if (absl::Status parsed = MergePieces(payload.parts.at(0), entry); !parsed.ok())
    return {std::move(parsed), Fault::kLacksWrite};
  switch (entry.kind_case()) {
    case v1::LogEntry::kDirective:
      return Follow(entry.directive());
    case v1::LogEntry::kStage:
      return {Stage(std::move(*entry.mutable_stage()))};
    case v1::LogEntry::kSum:
      return {Sum(entry.sum())};
    case v1::LogEntry::kMembers:
    case v1::LogEntry::kDecisions: {
      MutexLock lock(mutex_);
      if (entry.has_members()) control_.members = entry.members();
      if (entry.has_decisions()) control_.decisions = entry.decisions();
      return {};
    }
    case v1::LogEntry::kWrite:
    case v1::LogEntry::KIND_NOT_SET:
      break;
  }
  return {UnknownEntryError(), Fault::kLacksWrite};
}

StateMachine::Result ReplicaStateMachine::Follow(const v1::Directive& directive) {
  LiveClients live_clients = LiveClientsOf(directive);
  std::shared_ptr<StagedChange> staged;
  bool clients_changed = false;
  {
    MutexLock lock(mutex_);
    if (directive.version() <= directive_.version()) return {};
    clients_changed = live_clients != LiveClientsOf(directive_);
    staged = staged_;
  }
  // A mutation waits for the apply lock behind the writes, so skip it if the clients are the same.
  if (clients_changed) shard_.Apply(std::move(live_clients));
  Result result;
  if (staged != nullptr && staged->change().number() <= directive.settled_change()) {
    if (staged->change().number() == directive.committed_change()) {
      // The primary that staged it had it ready. A backup may take longer, or fail.
      const auto prepared = staged->Await({After(kLongestWait), &stopped_});
      if (!prepared.ok()) result = {prepared.status(), Fault::kLacksChange};
      if (prepared.ok() && *prepared) shard_.Apply(**prepared);
    }
    Unstage();
  }
  MutexLock lock(mutex_);
  directive_ = directive;
  return result;
}

absl::Status ReplicaStateMachine::Stage(v1::Change change) {
  if (change.number() <= directive().settled_change()) {
    return Aborted("the change has been given up");
  }
  Unstage();
  auto staged = std::make_shared<StagedChange>(std::move(change), shard_, server_);
  MutexLock lock(mutex_);
  staged_ = std::move(staged);
  return absl::OkStatus();
}

void ReplicaStateMachine::Unstage() {
  std::shared_ptr<StagedChange> staged;
  {
    MutexLock lock(mutex_);
    staged.swap(staged_);
  }
  if (staged != nullptr) staged->Cancel();
}

absl::Status ReplicaStateMachine::AwaitStaged(uint64_t number, const WaitLimit& limit) const {
  std::shared_ptr<const StagedChange> staged;
  {
    MutexLock lock(mutex_);
    staged = staged_;
  }
  if (staged == nullptr || staged->change().number() != number) {
    return Unavailable("the change has been given up");
  }
  return staged->Await(limit).status();
}

absl::Status ReplicaStateMachine::Sum(const v1::LogEntry::Sum& sum) {
  if (missing_bytes() > 0) return absl::OkStatus();
  v1::Checksums::Range range;
  if (sum.last()) {
    sums_.End(sum.run());
  } else if (!sum.has_range()) {
    RF_ASSIGN_OR_RETURN(const LogPayloadPtr head, CaptureHead(shard_, Head()));
    sums_.Begin(sum.run());
    sums_.Add(sum.run(), range, *head);
  } else if (const auto table = shard_.FindTable(TableId{sum.range().table_id()}); table.ok()) {
    RF_ASSIGN_OR_RETURN(const LogPayloadPtr rows,
                        CaptureRange(shard_, sum.range(), *server_.buffers));
    range.set_table((*table)->spec.name);
    range.set_first_row(sum.range().first_row());
    range.set_rows(sum.range().rows());
    range.set_bytes(range.rows() * (*table)->store->row_bytes());
    sums_.Add(sum.run(), range, *rows);
  }
  return absl::OkStatus();
}

v1::SnapshotPiece::Head ReplicaStateMachine::Head() const {
  v1::SnapshotPiece::Head head;
  MutexLock lock(mutex_);
  *head.mutable_directive() = directive_;
  if (staged_ != nullptr) *head.mutable_staged() = staged_->change();
  head.set_members(control_.members);
  head.set_decisions(control_.decisions);
  return head;
}

absl::StatusOr<StateMachine::Snapshot> ReplicaStateMachine::Capture(
    const replication::Marker& marker) {
  if (marker.piece == 0) {
    std::erase_if(cursors_,
                  [&](const auto& old) { return old.first.server == marker.joiner.server; });
    cursors_[marker.joiner] = std::make_unique<RangeCursor>(shard_);
    RF_ASSIGN_OR_RETURN(LogPayloadPtr head, CaptureHead(shard_, Head()));
    return Snapshot{std::move(head), false};
  }
  const auto cursor = cursors_.find(marker.joiner);
  if (cursor != cursors_.end()) {
    if (const std::optional<TableRange> range = cursor->second->Next(shard_, kPieceBytes)) {
      RF_ASSIGN_OR_RETURN(LogPayloadPtr rows,
                          CaptureRange(shard_, *range, *server_.buffers,
                                       cursor->second->TakeChangedSlots(shard_, *range)));
      return Snapshot{std::move(rows), false};
    }
    cursors_.erase(cursor);
  }
  const auto end = std::make_shared<LogPayload>();
  end->Add(v1::SnapshotPiece());
  return Snapshot{end, true};
}

absl::StatusOr<bool> ReplicaStateMachine::Install(const LogPayload& piece) {
  if (piece.parts.empty()) return Aborted("its primary could not make a snapshot");
  v1::SnapshotPiece parsed;
  RF_RETURN_IF_ERROR(MergePieces(piece.parts[0], parsed));
  if (parsed.has_head() != awaits_head_) return Internal("a snapshot starts with its head");
  if (parsed.has_range()) {
    RF_RETURN_IF_ERROR(InstallRange(parsed.range(), piece, shard_));
    return false;
  }
  if (!parsed.has_head()) {
    if (missing_bytes() > 0) return Internal("the snapshot has ended too soon");
    return true;
  }
  const v1::SnapshotPiece::Head& head = parsed.head();
  RF_RETURN_IF_ERROR(InstallHead(head, piece, {{server_, generation_, stopped_}}, shard_));
  {
    MutexLock lock(mutex_);
    directive_ = head.directive();
    control_ = {head.members(), head.decisions()};
  }
  if (head.has_staged()) RF_RETURN_IF_ERROR(Stage(head.staged()));
  awaits_head_ = false;
  return false;
}

void ReplicaStateMachine::Wipe() {
  Unstage();
  shard_.Apply(Clear{});
  awaits_head_ = true;
  cursors_.clear();
  MutexLock lock(mutex_);
  directive_.Clear();
  control_ = {};
}

v1::Directive ReplicaStateMachine::directive() const {
  MutexLock lock(mutex_);
  return directive_;
}

ReplicaStateMachine::Control ReplicaStateMachine::control() const {
  MutexLock lock(mutex_);
  return control_;
}

uint64_t ReplicaStateMachine::missing_bytes() const {
  uint64_t bytes = 0;
  for (const Shard::TablePtr& table : shard_.Tables()) {
    const KeyedRowStore* const keyed = table->store->keyed();
    const int64_t rows = keyed != nullptr ? keyed->missing_slots()
                                          : table->store->size() - shard_.HeldRowsOf(*table);
    bytes += rows * table->store->row_bytes();
  }
  return bytes;
}

}  // namespace rowfleet
