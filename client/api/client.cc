#include "rowfleet/client.h"

#include "base/log.h"
#include "base/status.h"
#include "base/thread.h"
#include "client/api/client_core.h"
#include "client/connection/launcher_env.h"
#include "net/discovery/discovery.h"
#include "net/wire/features.h"
#include "net/wire/rows_codec.h"
#include "net/wire/table_codec.h"

namespace rowfleet {
namespace {

using Create = v1::ChangeRequest::CreateTable;

absl::StatusOr<ClientOptions> ResolveOptions(ClientOptions options) {
  if (options.chunk_bytes < kMinChunkBytes || options.chunk_bytes > kMaxChunkBytes) {
    return InvalidArgument("chunk_bytes is ", options.chunk_bytes, ", outside [", kMinChunkBytes,
                           ", ", kMaxChunkBytes, "]");
  }
  if (std::min({options.connect_timeout, options.outage_timeout, options.timeout,
                options.barrier_timeout}) <= Duration(0)) {
    return InvalidArgument("every timeout must be above zero");
  }
  return WithLauncherIdentity(std::move(options), GetEnv);
}

Create::IfExists ToIfExistsProto(IfExists if_exists) {
  if (if_exists == IfExists::kError) return Create::IF_EXISTS_ERROR;
  return if_exists == IfExists::kReplace ? Create::IF_EXISTS_REPLACE : Create::IF_EXISTS_ATTACH;
}

absl::Status FlushThenBarrier(ClientCore& core, BarrierScope scope) {
  RF_RETURN_IF_ERROR(Annotate(core.queue().Flush(), "before the barrier"));
  RF_RETURN_IF_ERROR(Annotate(core.control().Barrier(scope), "barrier"));
  core.caches().ExpireAll();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& ip_config_path,
                                       const ClientOptions& options) {
  RF_ASSIGN_OR_RETURN(const FleetConfig fleet, FleetConfig::Load(ip_config_path));
  return Connect(fleet, options);
}

absl::StatusOr<Client> Client::Connect(const Address& server, const ClientOptions& options) {
  RF_ASSIGN_OR_RETURN(const ClientOptions resolved, Annotate(ResolveOptions(options), "connect"));
  RF_ASSIGN_OR_RETURN(const Credentials credentials,
                      Annotate(Credentials::Resolve(options.token, options.tls), "connect"));
  FleetConfig fleet;
  RF_RETURN_IF_ERROR(Annotate(AwaitFleet(server, resolved.connect_timeout,
                                         [&](Time deadline) {
                                           RF_ASSIGN_OR_RETURN(
                                               fleet, DiscoverFleet(server, credentials, deadline));
                                           return absl::OkStatus();
                                         }),
                              "connect to the fleet at ", server.ToString()));
  return Connect(fleet, options);
}

absl::StatusOr<Client> Client::Connect(const FleetConfig& fleet, const ClientOptions& options) {
  RF_RETURN_IF_ERROR(Annotate(fleet.Check(), "connect"));
  RF_ASSIGN_OR_RETURN(ClientOptions resolved, Annotate(ResolveOptions(options), "connect"));
  RF_ASSIGN_OR_RETURN(const Credentials credentials,
                      Annotate(Credentials::Resolve(options.token, options.tls), "connect"));
  std::shared_ptr<ClientCore> core;
  const absl::Status joined = CatchExceptions([&] {
    RF_ASSIGN_OR_RETURN(std::unique_ptr<Session> session,
                        Session::Join(fleet, credentials, resolved, JobAliasesOf(options, GetEnv)));
    core = std::make_shared<ClientCore>(std::move(resolved), std::move(session));
    return absl::OkStatus();
  });
  RF_RETURN_IF_ERROR(Annotate(joined, "connect to the fleet at ", fleet.servers[0].ToString()));
  return Client(std::move(core));
}

Client& Client::operator=(Client&& other) noexcept {
  const Client old(std::exchange(core_, std::move(other.core_)));
  return *this;
}

Client::~Client() {
  if (core_ == nullptr) return;
  if (const absl::Status status = Close(); !status.ok()) {
    LogWarning("an asynchronous call failed, and nobody waited for it: ", status.message());
  }
}

const FleetConfig& Client::fleet() const { return core_->fleet(); }
const std::string& Client::job() const { return core_->session().welcome().job(); }
const std::string& Client::role() const { return core_->session().welcome().role(); }
int Client::rank() const { return core_->session().welcome().rank(); }
int Client::world_size() const { return core_->session().welcome().world_size(); }

absl::StatusOr<JobInfo> Client::DescribeJob() const {
  RF_ASSIGN_OR_RETURN(const v1::JobInfo proto, core_->control().DescribeJob());
  JobInfo info{{proto.world_sizes().begin(), proto.world_sizes().end()}, proto.global_rank()};
  for (const auto& [role, size] : info.world_sizes) info.global_size += size;
  return info;
}

absl::Status Client::RegisterBook(const PartitionBook& book) const {
  for (const Policy& policy : book.policies()) {
    std::vector<v1::ChangeRequest> parts;
    for (v1::Policy& part : ToParts(policy)) {
      *parts.emplace_back().mutable_register_policy() = std::move(part);
    }
    RF_RETURN_IF_ERROR(
        Annotate(core_->control().Change(std::move(parts)).status(), "register a partition book"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Policy> Client::FindPolicy(const std::string& name) const {
  return core_->control().FindPolicy(name);
}

absl::StatusOr<Table> Client::CreateTable(const TableSpec& spec, IfExists if_exists) const {
  const std::string context = Cat("create ", Quote(spec.name));
  RF_RETURN_IF_ERROR(Annotate(CheckTableSpec(spec), context));
  v1::ChangeRequest request;
  *request.mutable_create_table()->mutable_spec() = ToProto(spec);
  request.mutable_create_table()->set_if_exists(ToIfExistsProto(if_exists));
  const absl::StatusOr<v1::ChangeReply> outcome = core_->control().Change({request});
  // An older controller does not know what it was asked, so it cannot say what it lacks.
  if (spec.keyed && absl::IsInvalidArgument(outcome.status()))
    RF_RETURN_IF_ERROR(Annotate(core_->control().RequireFeature(kKeyedTables), context));
  RF_ASSIGN_OR_RETURN(const v1::ChangeReply reply, Annotate(outcome, context));
  RF_ASSIGN_OR_RETURN(TableHandle handle,
                      Annotate(core_->control().MakeHandle(reply.table()), context));
  handle.created = reply.created();
  return TableAccess::Make(core_, std::move(handle));
}

absl::StatusOr<Table> OpenTableOf(const std::shared_ptr<ClientCore>& core,
                                  const std::string& name) {
  RF_ASSIGN_OR_RETURN(const v1::Table table, core->control().FindTable(name));
  RF_ASSIGN_OR_RETURN(TableHandle handle, core->control().MakeHandle(table));
  return TableAccess::Make(core, std::move(handle));
}

absl::StatusOr<Table> Client::OpenTable(const std::string& name) const {
  return OpenTableOf(core_, name);
}

absl::StatusOr<std::vector<TableInfo>> Client::ListTables() const {
  RF_ASSIGN_OR_RETURN(const v1::TableList list, core_->control().ListTables());
  std::vector<TableInfo> tables;
  for (const v1::Table& table : list.tables()) {
    RF_ASSIGN_OR_RETURN(tables.emplace_back(), ToTableInfo(table));
  }
  return tables;
}

absl::Status Client::DeleteTable(const std::string& name) const {
  RF_RETURN_IF_ERROR(CheckName("table name", name));
  v1::ChangeRequest request;
  request.set_delete_table(name);
  core_->caches().Drop(name);
  return Annotate(core_->control().Change({request}).status(), "delete ", Quote(name));
}

absl::Status Client::Run(const Batch& batch) const {
  std::vector<Operation> operations = batch.operations_;
  return core_->Run(operations);
}

Future Client::RunAsync(const Batch& batch) const { return core_->RunAsync(batch.operations_); }

absl::Status Client::Flush() const { return core_->queue().Flush(); }

absl::Status Client::Barrier() const { return FlushThenBarrier(*core_, BarrierScope::kRole); }

absl::Status Client::BarrierAllRoles() const {
  return FlushThenBarrier(*core_, BarrierScope::kAllRoles);
}

absl::Status Client::Close() { return core_->Close(); }

}  // namespace rowfleet
