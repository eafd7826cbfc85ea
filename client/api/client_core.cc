#include "client/api/client_core.h"

#include "base/status.h"
#include "net/wire/features.h"
#include "net/wire/table_codec.h"

namespace rowfleet {

ClientCore::ClientCore(ClientOptions options, std::unique_ptr<Session> session)
    : options_(std::move(options)),
      session_(std::move(session)),
      connection_pool_(fleet(), session_->credentials()),
      control_(options_, *session_, connection_pool_),
      executor_(options_, *session_, connection_pool_, control_),
      queue_(executor_) {}

absl::Status ClientCore::Prepare(std::span<Operation> operations) {
  RF_RETURN_IF_ERROR(session_->CheckLive());
  for (const Operation& operation : operations) {
    RF_RETURN_IF_ERROR(operation.Check(session_->generation()));
    if (operation.options.step && session_->welcome().world_size() == 0) {
      return FailedPrecondition(
          "an observer is a member of no job, and takes no synchronous steps");
    }
    if (operation.options.wire_dtype && !has_narrow_pushes_) {
      RF_RETURN_IF_ERROR(control_.RequireFeature(kNarrowPushes));
      has_narrow_pushes_ = true;
    }
  }
  for (Operation& operation : operations) operation.Prepare();
  LinkBatchTables(operations);
  return absl::OkStatus();
}

absl::Status ClientCore::Run(std::span<Operation> operations) {
  RF_RETURN_IF_ERROR(Prepare(operations));
  RF_RETURN_IF_ERROR(queue_.AwaitConflicts(operations));
  std::vector<Operation*> pointers;
  for (Operation& operation : operations) pointers.push_back(&operation);
  executor_.Run(pointers, nullptr);
  return ResultOf(operations);
}

Future ClientCore::RunAsync(std::vector<Operation> operations) {
  if (absl::Status status = Prepare(operations); !status.ok()) {
    return queue_.Reject(std::move(status));
  }
  return queue_.Submit(std::move(operations));
}

void ClientCore::AddDependent(std::weak_ptr<Dependent> dependent) {
  MutexLock lock(dependents_mutex_);
  std::erase_if(dependents_, [](const auto& one) { return one.expired(); });
  dependents_.push_back(std::move(dependent));
}

absl::Status ClientCore::Close() {
  absl::Status status = queue_.Flush();
  std::vector<std::weak_ptr<Dependent>> dependents;
  {
    MutexLock lock(dependents_mutex_);
    dependents.swap(dependents_);
  }
  for (const std::weak_ptr<Dependent>& dependent : dependents) {
    if (const std::shared_ptr<Dependent> live = dependent.lock()) status.Update(live->Close());
  }
  session_->Leave();
  executor_.UnmapAll();
  caches().DropAll();
  connection_pool_.CloseIdle();
  return status;
}

absl::StatusOr<TableInfo> ToTableInfo(const v1::Table& table) {
  TableInfo info;
  RF_ASSIGN_OR_RETURN(info.spec, FromProto(table.spec()));
  for (const v1::Table::State& state : table.state()) info.state.push_back(state.name());
  return info;
}

}  // namespace rowfleet
