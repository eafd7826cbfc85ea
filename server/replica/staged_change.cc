#include "server/replica/staged_change.h"

#include "base/status.h"
#include "base/thread.h"
#include "net/wire/table_codec.h"
#include "server/checkpoint/restore.h"
#include "server/storage/table_builder.h"

namespace rowfleet {
namespace {

std::string OriginOf(const PreloadedTable& table) {
  return table.origin.empty() ? "" : Cat("; its own is from ", table.origin);
}

absl::StatusOr<const PreloadedTable*> FindPreloaded(const TableSpec& spec,
                                                    const ServerOptions& options) {
  for (const PreloadedTable& table : options.tables) {
    const TableSpec& own = table.spec;
    if (own.name != spec.name) continue;
    if (FromProto(ToProto(own)).value_or(TableSpec()) == spec) return &table;
    return FailedPrecondition("it was given this table with another spec than server 0: ",
                              NameOf(own.dtype), " ", FormatShape(own.shape), " against ",
                              NameOf(spec.dtype), " ", FormatShape(spec.shape), OriginOf(table));
  }
  return FailedPrecondition("it was not given this table, and server 0 was");
}

absl::StatusOr<Mutation> PrepareCreate(const v1::Change::CreateTable& create, const Shard& shard,
                                       const TableBuilder& builder, const ServerOptions& options) {
  RF_ASSIGN_OR_RETURN(const TableSpec spec, FromProto(create.spec()));
  RF_ASSIGN_OR_RETURN(const Policy policy, shard.PolicyFor(spec));
  const PreloadedTable* preloaded = nullptr;
  // A part that has none of a type's rows need not know of its features.
  const bool is_empty = options.book && options.book->FindPolicy(spec.policy).ok() &&
                        policy.RowsIn(builder.server.partition()) == 0;
  if (create.preload() && !is_empty) {
    RF_ASSIGN_OR_RETURN(preloaded, FindPreloaded(spec, options));
  }
  RF_ASSIGN_OR_RETURN(Shard::TablePtr table,
                      builder.Create(TableId{create.table_id()}, spec, policy, preloaded));
  return PutTable{std::move(table)};
}

absl::StatusOr<Mutation> PrepareHandlers(const v1::Change::SetHandlers& set, const Shard& shard,
                                         const TableBuilder& builder) {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr old, shard.FindTable(TableId{set.table_id()}));
  RF_ASSIGN_OR_RETURN(const TableSpec spec, FromProto(set.spec()));
  RF_ASSIGN_OR_RETURN(Shard::TablePtr table,
                      builder.WithHandlers(*old, spec.push_handler, spec.pull_handler));
  return PutTable{std::move(table)};
}

absl::Status CheckAllPreloaded(const Shard& shard, const ServerOptions& options) {
  for (const PreloadedTable& table : options.tables) {
    if (!shard.FindTable(table.spec.name).ok()) {
      return FailedPrecondition("it was given the table ", Quote(table.spec.name),
                                " and server 0 was not", OriginOf(table));
    }
  }
  if (!options.book) return absl::OkStatus();
  for (const Policy& own : options.book->policies()) {
    const absl::StatusOr<Policy> theirs = shard.FindPolicy(own.name());
    if (!theirs.ok() || theirs->fingerprint() != own.fingerprint()) {
      return FailedPrecondition("its partition book differs from server 0's in ",
                                Quote(own.name()));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Mutation>> PrepareChange(const v1::Change& change, const Shard& shard,
                                                      const TableBuilder& builder) {
  const ServerOptions& options = builder.server.options;
  switch (change.kind_case()) {
    case v1::Change::kCreateTable:
      return PrepareCreate(change.create_table(), shard, builder, options);
    case v1::Change::kSetHandlers:
      return PrepareHandlers(change.set_handlers(), shard, builder);
    case v1::Change::kDeleteTable:
      RF_RETURN_IF_ERROR(shard.FindTable(TableId{change.delete_table()}).status());
      return std::optional<Mutation>(DropTable{TableId{change.delete_table()}});
    case v1::Change::kRegisterPolicy: {
      RF_ASSIGN_OR_RETURN(Policy policy, FromProto(change.register_policy()));
      return std::optional<Mutation>(PutPolicy{std::move(policy)});
    }
    case v1::Change::kRestore:
      return PrepareRestore(change.restore(), shard, builder);
    case v1::Change::kFinishPreload:
      RF_RETURN_IF_ERROR(CheckAllPreloaded(shard, options));
      return std::optional<Mutation>();
    case v1::Change::KIND_NOT_SET:
      break;
  }
  return InvalidArgument("the change is of no kind known here");
}

}  // namespace

StagedChange::StagedChange(v1::Change change, const Shard& shard, ServerContext& server)
    : change_(std::move(change)) {
  const auto prepare = [this, &shard, &server] {
    const absl::Status thrown = CatchExceptions([&] {
      result_ =
          PrepareChange(change_, shard, {{server, Generation{change_.generation()}, cancelled_}});
      return absl::OkStatus();
    });
    if (!thrown.ok()) result_ = thrown;
    done_.Set();
  };
  absl::StatusOr<std::thread> thread = StartThread("preparing a change", prepare);
  if (thread.ok()) {
    thread_ = *std::move(thread);
  } else {
    // The log waits meanwhile. An error here would cost a backup its copy.
    prepare();
  }
}

StagedChange::~StagedChange() {
  cancelled_.Set();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<std::optional<Mutation>> StagedChange::Await(const WaitLimit& limit) const {
  while (!done_.WaitUntil(After(kLimitCheckPeriod))) RF_RETURN_IF_ERROR(limit.Check());
  return result_;
}

void StagedChange::Cancel() {
  cancelled_.Set();
  done_.WaitUntil(After(kLongestWait));
}

}  // namespace rowfleet
