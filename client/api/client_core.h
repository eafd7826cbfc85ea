#pragma once

#include <memory>
#include <vector>

#include "client/connection/control_client.h"
#include "client/execution/async_queue.h"
#include "client/execution/request_executor.h"

namespace rowfleet {

// An object, such as a group or an averager, that is closed when its client is closed.
class Dependent {
 public:
  virtual ~Dependent() = default;
  virtual absl::Status Close() = 0;
};

// Owns the parts of a client: its session, connections, executor and queue of asynchronous calls. A
// Client and all the handles that it returns share one ClientCore, and every call that moves a
// table's rows goes through Run() or RunAsync().
//
// Thread-safe. A blocking call first waits for the queued calls that it conflicts with, which keeps
// each table's calls in order. Each part refers only to parts declared before it.
class ClientCore {
 public:
  // The identity in `options` must already be filled in.
  ClientCore(ClientOptions options, std::unique_ptr<Session> session);

  // Runs the operations. If any of them fails validation, none is run.
  absl::Status Run(std::span<Operation> operations);
  Future RunAsync(std::vector<Operation> operations);

  void AddDependent(std::weak_ptr<Dependent> dependent);
  absl::Status Close();

  const ClientOptions& options() const { return options_; }
  const FleetConfig& fleet() const { return session_->fleet(); }
  const Session& session() const { return *session_; }
  ControlClient& control() { return control_; }
  RowCaches& caches() { return executor_.caches(); }
  AsyncQueue& queue() { return queue_; }

 private:
  // Validates all the operations, and then prepares them to run as one batch.
  absl::Status Prepare(std::span<Operation> operations);

  const ClientOptions options_;
  const std::unique_ptr<Session> session_;
  ConnectionPool connection_pool_;
  ControlClient control_;
  RequestExecutor executor_;
  AsyncQueue queue_;

  std::atomic<bool> has_narrow_pushes_ = false;  // The fleet has enabled the feature.

  Mutex dependents_mutex_;
  std::vector<std::weak_ptr<Dependent>> dependents_ ABSL_GUARDED_BY(dependents_mutex_);
};

// The inside of a Table, for the rest of the library.
struct TableAccess {
  static Table Make(std::shared_ptr<ClientCore> core, TableHandle handle) {
    return {std::move(core), std::make_shared<const TableHandle>(std::move(handle))};
  }
  static const std::shared_ptr<const TableHandle>& HandleOf(const Table& table) {
    return table.handle_;
  }
};

absl::StatusOr<Table> OpenTableOf(const std::shared_ptr<ClientCore>& core, const std::string& name);

// Converts the controller's record of a table to the public type.
absl::StatusOr<TableInfo> ToTableInfo(const v1::Table& table);

}  // namespace rowfleet
