#include "server/control/catalogue.h"

#include "base/log.h"
#include "base/status.h"
#include "net/wire/table_codec.h"
#include "server/checkpoint/restore.h"
#include "server/control/feature_gates.h"
#include "server/storage/table_builder.h"

namespace rowfleet {
namespace {

using Create = v1::ChangeRequest::CreateTable;

// Every decision replicates all that is remembered, so only the last few replies are kept whole.
void Remember(uint64_t request_id, const v1::ChangeReply& reply, v1::DecisionsImage& decisions) {
  constexpr int kWholeReplies = 16;
  constexpr int kEarlierRequests = 1024;
  v1::DecisionsImage::Reply& given = *decisions.add_replies();
  given.set_request_id(request_id);
  *given.mutable_reply() = reply;
  const int surplus = std::max(decisions.replies_size() - kWholeReplies, 0);
  for (int i = 0; i < surplus; ++i) {
    decisions.add_earlier_requests(decisions.replies(i).request_id());
    decisions.add_earlier_tables(decisions.replies(i).reply().table().id());
  }
  decisions.mutable_replies()->DeleteSubrange(0, surplus);
  for (auto* list : {decisions.mutable_earlier_requests(), decisions.mutable_earlier_tables()})
    list->erase(list->begin(), list->begin() + std::max(list->size() - kEarlierRequests, 0));
}

std::string Summary(const KeyedOptions& keyed) {
  std::string text = "keyed";
  if (keyed.capacity) {
    text += Cat(" with capacity ", *keyed.capacity,
                keyed.evict == Eviction::kLru ? " (lru)" : " (lfu)");
  }
  if (keyed.admit_after > 1) text += Cat(" with admit_after ", keyed.admit_after);
  if (keyed.ttl) text += Cat(" with ttl ", *keyed.ttl);
  return text;
}

std::string Summary(const TableSpec& spec) {
  if (spec.keyed) {
    return Cat(NameOf(spec.dtype), " rows of ",
               FormatShape(Shape(spec.shape.begin() + 1, spec.shape.end())), ", ",
               Summary(*spec.keyed));
  }
  return Cat(NameOf(spec.dtype), " ", FormatShape(spec.shape), " by ", Quote(spec.policy),
             spec.weights.empty() ? "" : " with weights");
}

absl::Status CheckCanAttach(const ShardTable& table, const TableSpec& spec,
                            const absl::StatusOr<Policy>& policy) {
  if (table.spec.dtype == spec.dtype && table.spec.shape == spec.shape &&
      table.spec.keyed == spec.keyed && policy.ok() && table.spec.policy == spec.policy &&
      table.policy.fingerprint() == policy->fingerprint()) {
    return absl::OkStatus();
  }
  return AlreadyExists("it exists as ", Summary(table.spec), ", which conflicts with ",
                       Summary(spec), "; delete or replace it");
}

v1::ChangeReply ReplyWith(const ShardTable& table) {
  v1::ChangeReply reply;
  *reply.mutable_table() = DescribeTable(table);
  return reply;
}

std::set<std::string> FeaturesFor(const v1::TableSpec& spec) {
  std::set<std::string> features;
  if (spec.has_keyed()) features.insert(kKeyedTables);
  if (spec.push_handler().name() == kReadOnlyHandler) features.insert(kReadOnlyTables);
  return features;
}

}  // namespace

v1::Table DescribeTable(const ShardTable& table) {
  v1::Table proto;
  proto.set_id(Raw(table.id));
  *proto.mutable_spec() = ToProto(table.spec);
  *proto.mutable_policy() = ToOutline(table.policy);
  for (const StateSpec& state : table.rule.State(table.spec.dtype, table.spec.shape)) {
    v1::Table::State& described = *proto.add_state();
    described.set_name(state.name);
    described.mutable_row_shape()->Add(state.shape.begin() + 1, state.shape.end());
    described.set_dtype(static_cast<v1::DType>(state.dtype));
  }
  return proto;
}

absl::StatusOr<v1::ChangeReply> Catalogue::Change(const v1::ChangeRequest& request) {
  if (request.has_save_checkpoint()) return saver_.Save(request);
  if (request.has_restore_checkpoint() && !Recall(request)) {
    absl::StatusOr<v1::ChangeReply> reply;
    RF_RETURN_IF_ERROR(
        saver_.WithCheckpoint(request.restore_checkpoint(), [&](const SavedCheckpoint& saved) {
          reply = Make(request, &saved);
          return reply.status();
        }));
    return reply;
  }
  if (std::optional<v1::ChangeReply> reply = Attach(request)) return *std::move(reply);
  return Make(request, nullptr);
}

absl::StatusOr<v1::ChangeReply> Catalogue::Make(const v1::ChangeRequest& request,
                                                const SavedCheckpoint* checkpoint) {
  MutexLock lock(mutex_);
  // When all the ranks of a job create a table at once, the first has made it by now.
  if (std::optional<v1::ChangeReply> reply = Attach(request)) return *std::move(reply);
  // From here on every server, this one too, has applied all that was committed.
  RF_RETURN_IF_ERROR(publisher_.Broadcast(peers_));
  if (request.has_enable_feature()) {
    RF_RETURN_IF_ERROR(EnableFeature(request.enable_feature(), context_, publisher_, peers_));
    return v1::ChangeReply();
  }
  if (auto given = Recall(request)) return *std::move(given);
  RF_ASSIGN_OR_RETURN(Plan plan,
                      checkpoint != nullptr ? Restore(*checkpoint, request) : PlanFor(request));
  RF_RETURN_IF_ERROR(CarryOut(plan, request.request_id()));
  return std::move(plan.reply);
}

absl::Status Catalogue::Hold(const std::function<absl::Status()>& work) {
  MutexLock lock(mutex_);
  RF_RETURN_IF_ERROR(publisher_.Broadcast(peers_));
  return work();
}

std::optional<absl::StatusOr<v1::ChangeReply>> Catalogue::Recall(
    const v1::ChangeRequest& request) const {
  std::optional<v1::ChangeReply> reply;
  uint64_t table_id = 0;
  publisher_.Inspect([&](const v1::DecisionsImage& decisions) {
    for (const v1::DecisionsImage::Reply& given : decisions.replies()) {
      if (given.request_id() == request.request_id()) reply = given.reply();
    }
    const auto& earlier = decisions.earlier_requests();
    const auto found = std::find(earlier.begin(), earlier.end(), request.request_id());
    if (found == earlier.end()) return;
    table_id = decisions.earlier_tables(static_cast<int>(found - earlier.begin()));
    reply.emplace();
    if (request.has_restore_checkpoint()) *reply->mutable_checkpoint() = decisions.restored();
  });
  if (!reply) return std::nullopt;
  if (table_id == 0) return *std::move(reply);
  const absl::StatusOr<Shard::TablePtr> table = shard_.FindTable(TableId{table_id});
  if (!table.ok()) return Annotate(table.status(), "the change was made");
  v1::ChangeReply rebuilt = ReplyWith(**table);
  rebuilt.set_created(request.has_create_table());
  return rebuilt;
}

std::optional<v1::ChangeReply> Catalogue::Attach(const v1::ChangeRequest& request) const {
  const Create& create = request.create_table();
  if (!request.has_create_table() || create.if_exists() != Create::IF_EXISTS_ATTACH)
    return std::nullopt;
  // Partition 0 may have a new table before the others, where the client's pushes would then fail.
  const Shard::TablePtr table = shard_.FindTable(create.spec().name()).value_or(nullptr);
  if (table == nullptr || !publisher_.IsKnownEverywhere(table->id) || Recall(request))
    return std::nullopt;
  const absl::StatusOr<TableSpec> spec = FromProto(create.spec());
  if (!spec.ok() || !CheckCanAttach(*table, *spec, shard_.PolicyFor(*spec)).ok())
    return std::nullopt;
  return ReplyWith(*table);
}

absl::StatusOr<Catalogue::Plan> Catalogue::PlanFor(const v1::ChangeRequest& request) const {
  switch (request.kind_case()) {
    case v1::ChangeRequest::kCreateTable:
      return CreateTable(request.create_table());
    case v1::ChangeRequest::kDeleteTable:
      return DeleteTable(request.delete_table());
    case v1::ChangeRequest::kSetPushHandler:
      return SetPushHandler(request.set_push_handler(), ClientId{request.client_id()});
    case v1::ChangeRequest::kSetPullHandler:
      return SetHandler(request.set_pull_handler(), &TableSpec::pull_handler);
    case v1::ChangeRequest::kRegisterPolicy: {
      RF_ASSIGN_OR_RETURN(const Policy policy, FromProto(request.register_policy()));
      return RegisterPolicy(policy);
    }
    case v1::ChangeRequest::kRestoreCheckpoint:
    case v1::ChangeRequest::kSaveCheckpoint:
    case v1::ChangeRequest::kEnableFeature:
    case v1::ChangeRequest::KIND_NOT_SET:
      break;
  }
  return InvalidArgument("the change is of no kind known here");
}

absl::StatusOr<Catalogue::Plan> Catalogue::CreateTable(const Create& create) const {
  RF_ASSIGN_OR_RETURN(const TableSpec spec, FromProto(create.spec()));
  if (!Create::IfExists_IsValid(create.if_exists())) {
    return InvalidArgument("there is no if_exists number ", create.if_exists());
  }
  const absl::StatusOr<Policy> policy = shard_.PolicyFor(spec);
  const Shard::TablePtr old = shard_.FindTable(spec.name).value_or(nullptr);
  if (old != nullptr && create.if_exists() == Create::IF_EXISTS_ERROR) {
    return AlreadyExists("it exists already, as ", Summary(old->spec));
  }
  if (old != nullptr && create.if_exists() == Create::IF_EXISTS_ATTACH) {
    RF_RETURN_IF_ERROR(CheckCanAttach(*old, spec, policy));
    return Plan{.reply = ReplyWith(*old)};
  }
  const int64_t tables = shard_.table_count();
  if (old == nullptr && tables >= context_.server.options.max_tables) {
    return ResourceExhausted("the fleet has ", tables,
                             " tables, and its --max-tables allows no more");
  }
  RF_RETURN_IF_ERROR(policy.status());
  RF_ASSIGN_OR_RETURN(const UpdateRule rule, UpdateRule::From(spec.push_handler, spec.dtype));
  Plan plan{.parts = {NewTable(create.spec())}, .features = FeaturesFor(create.spec())};
  plan.reply = ReplyWith({TableId{plan.parts[0].create_table().table_id()}, spec, *policy, rule});
  plan.reply.set_created(true);
  return plan;
}

v1::Change Catalogue::NewTable(const v1::TableSpec& spec) const {
  v1::Change change;
  change.mutable_create_table()->set_table_id(publisher_.decisions().last_table_id() + 1);
  *change.mutable_create_table()->mutable_spec() = spec;
  return change;
}

absl::StatusOr<Catalogue::Plan> Catalogue::DeleteTable(const std::string& name) const {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard_.FindTable(name));
  Plan plan;
  plan.parts.emplace_back().set_delete_table(Raw(table->id));
  return plan;
}

absl::StatusOr<Catalogue::Plan> Catalogue::SetHandler(const v1::ChangeRequest::SetHandler& set,
                                                      Handler TableSpec::*which) const {
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr old, shard_.FindTable(TableId{set.table_id()}));
  ShardTable table = *old;
  RF_ASSIGN_OR_RETURN(table.spec.*which, FromProto(set.handler(), TableSpec().*which));
  RF_RETURN_IF_ERROR(CheckTableSpec(table.spec));
  RF_ASSIGN_OR_RETURN(table.rule, UpdateRule::From(table.spec.push_handler, table.spec.dtype));
  Plan plan{.reply = ReplyWith(table)};
  if (table.spec == old->spec) return plan;
  if (old->rule.kind == UpdateRule::Kind::kReadOnly) return ReadOnlyError();
  if (table.rule.kind == UpdateRule::Kind::kReadOnly) plan.features = {kReadOnlyTables};
  v1::Change::SetHandlers& change = *plan.parts.emplace_back().mutable_set_handlers();
  change.set_table_id(set.table_id());
  *change.mutable_spec() = ToProto(table.spec);
  return plan;
}

absl::StatusOr<Catalogue::Plan> Catalogue::SetPushHandler(const v1::ChangeRequest::SetHandler& set,
                                                          ClientId client) const {
  using Set = v1::ChangeRequest::SetHandler;
  RF_ASSIGN_OR_RETURN(Plan plan, SetHandler(set, &TableSpec::push_handler));
  if (set.mode() == Set::MODE_SET) return plan;
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table, shard_.FindTable(TableId{set.table_id()}));
  if (const std::optional<std::string> other = sessions_->FindOtherClaim(client, table->id)) {
    if (set.mode() != Set::MODE_CLAIM) return Plan{.reply = ReplyWith(*table)};
    const Handler& present = table->spec.push_handler;
    RF_ASSIGN_OR_RETURN(const Handler wanted, FromProto(set.handler(), TableSpec().push_handler));
    if (wanted.name != present.name || wanted.repeats != present.repeats) {
      return FailedPrecondition(
          *other, " is training it with ", Quote(present.name),
          ", whose state would be lost; use the same optimizer, end that job, or take the table "
          "over with set_push_handler");
    }
  }
  if (set.mode() == Set::MODE_CLAIM) sessions_->Claim(client, table->id);
  return plan;
}

absl::StatusOr<Catalogue::Plan> Catalogue::RegisterPolicy(const Policy& policy) const {
  RF_RETURN_IF_ERROR(CheckBookPolicyName(policy.name()));
  if (policy.partitions() != context_.fleet.partitions()) {
    return InvalidArgument("the policy ", Quote(policy.name()), " has ", policy.partitions(),
                           " partitions, and the fleet has ", context_.fleet.partitions());
  }
  const absl::StatusOr<Policy> old = shard_.FindPolicy(policy.name());
  if (old.ok() && old->fingerprint() == policy.fingerprint()) return Plan();
  for (const Shard::TablePtr& table : shard_.Tables()) {
    if (table->spec.policy == policy.name()) {
      return AlreadyExists("the fleet has a different policy ", Quote(policy.name()),
                           ", and the table ", Quote(table->spec.name), " uses it");
    }
  }
  Plan plan;
  for (v1::Policy& part : ToParts(policy)) {
    *plan.parts.emplace_back().mutable_register_policy() = std::move(part);
  }
  return plan;
}

absl::StatusOr<Catalogue::Plan> Catalogue::Restore(const SavedCheckpoint& saved,
                                                   const v1::ChangeRequest& request) const {
  Plan plan;
  v1::Change::Restore& restore = *plan.parts.emplace_back().mutable_restore();
  *restore.mutable_tables() = request.restore_tables();
  RF_ASSIGN_OR_RETURN(const std::vector<int> chosen, TablesToRestore(restore, saved.manifest));
  int64_t tables = shard_.table_count();
  for (const int index : chosen) {
    const v1::TableSpec& spec = saved.manifest.tables(index).spec();
    const Shard::TablePtr old = shard_.FindTable(spec.name()).value_or(nullptr);
    tables += old == nullptr ? 1 : 0;
    plan.features.merge(FeaturesFor(spec));
    if (old == nullptr || restore.tables().empty()) continue;
    if (const auto other = sessions_->FindOtherClaim(ClientId{request.client_id()}, old->id)) {
      return FailedPrecondition(*other, " is training ", Quote(spec.name()),
                                ", and would lose its steps; end that job first");
    }
  }
  if (tables > context_.server.options.max_tables) {
    return ResourceExhausted("the fleet would have ", tables,
                             " tables, and its --max-tables allows fewer");
  }
  *plan.reply.mutable_checkpoint() = saved.Info();
  LogInfo("restoring the checkpoint ", Quote(plan.reply.checkpoint().name()),
          saved.manifest.automatic() ? ", which is automatic and so has no metadata" : "");
  restore.set_checkpoint(plan.reply.checkpoint().name());
  restore.set_manifest_xxh3(saved.xxh3);
  restore.set_unix_ms(UnixMillis());
  restore.set_last_table_id(publisher_.decisions().last_table_id() + chosen.size());
  return plan;
}

absl::Status Catalogue::RestoreAtStart(const std::string& name) {
  v1::ChangeRequest request;
  request.set_restore_checkpoint(name);
  bool exists = false;
  const absl::Status status = saver_.WithCheckpoint(name, [&](const SavedCheckpoint& saved) {
    exists = true;
    return Make(request, &saved).status();
  });
  const bool is_optional = name == kLatestCheckpoint || name == kLatestManualCheckpoint;
  if (exists || !is_optional || !absl::IsNotFound(status)) return status;
  LogInfo(status.message(), ", so the fleet starts afresh");
  return absl::OkStatus();
}

absl::Status Catalogue::CarryOut(const Plan& plan, uint64_t request_id) {
  if (plan.parts.empty()) return absl::OkStatus();
  for (const std::string& feature : plan.features)
    RF_RETURN_IF_ERROR(EnableFeature(feature, context_, publisher_, peers_));
  if (!plan.parts[0].restore().tables().empty())
    RF_RETURN_IF_ERROR(EnableFeature(kPartialRestore, context_, publisher_, peers_));
  const uint64_t number = publisher_.decisions().directive().settled_change() + 1;
  absl::Status staged = publisher_.Stage(peers_, number, plan.parts);
  RF_RETURN_IF_ERROR(publisher_.Decide([&](v1::DecisionsImage& decisions) {
    decisions.mutable_directive()->set_settled_change(number);
    if (!staged.ok()) return;
    decisions.mutable_directive()->set_committed_change(number);
    decisions.set_last_table_id(
        std::max({decisions.last_table_id(), plan.parts[0].create_table().table_id(),
                  plan.parts[0].restore().last_table_id()}));
    if (plan.reply.has_checkpoint()) {
      *decisions.mutable_restored() = plan.reply.checkpoint();
      *decisions.mutable_metadata() = plan.reply.checkpoint().metadata();
    }
    if (request_id != 0) Remember(request_id, plan.reply, decisions);
  }));
  // A dropped change is broadcast too, so that the partitions free its memory now.
  staged.Update(Annotate(publisher_.Broadcast(peers_),
                         "the change is decided, but not yet known everywhere"));
  return staged;
}

absl::Status Catalogue::Preload(const ServerOptions& options) {
  if (!options.restore.empty()) {
    RF_RETURN_IF_ERROR(Annotate(RestoreAtStart(options.restore), "--restore"));
  }
  MutexLock lock(mutex_);
  RF_RETURN_IF_ERROR(publisher_.Broadcast(peers_));
  for (const Policy& policy : options.book ? options.book->policies() : std::vector<Policy>()) {
    RF_ASSIGN_OR_RETURN(const Plan plan, RegisterPolicy(policy));
    RF_RETURN_IF_ERROR(CarryOut(plan));
  }
  for (const PreloadedTable& table : options.tables) {
    if (const Shard::TablePtr restored = shard_.FindTable(table.spec.name).value_or(nullptr)) {
      const TableSpec& spec = restored->spec;
      if (spec.dtype == table.spec.dtype && spec.shape == table.spec.shape &&
          spec.keyed == table.spec.keyed)
        continue;
      return AlreadyExists(DescribePreloading(table), ": it is ", Summary(table.spec),
                           ", and the checkpoint has ", Summary(spec));
    }
    Plan plan{.parts = {NewTable(ToProto(table.spec))},
              .features = FeaturesFor(ToProto(table.spec))};
    plan.parts[0].mutable_create_table()->set_preload(true);
    RF_RETURN_IF_ERROR(Annotate(CarryOut(plan), DescribePreloading(table)));
  }
  Plan finish;
  finish.parts.emplace_back().set_finish_preload(true);
  return CarryOut(finish);
}

}  // namespace rowfleet
