#pragma once

#include <memory>
#include <vector>

#include "client/connection/control_client.h"
#include "client/execution/async_queue.h"
#include "client/execution/request_executor.h"

namespace rowfleet {

// Something that is closed when its client is.
class Dependent {
 public:
  virtual ~Dependent() = default;
  virtual absl::Status Close() = 0;
};

// The parts of a client, which its table handles share with it. Thread-safe.
class ClientCore {
 public:
  // `options` has its identity filled in.
  ClientCore(ClientOptions options, std::unique_ptr<Session> session);

  // Checks them all, and then runs them.
  absl::Status Run(std::span<Operation> operations);
  Future RunAsync(std::vector<Operation> operations);

  void AddDependent(std::weak_ptr<Dependent> dependent);
  absl::Status Close();

  const ClientOptions& options() const { return options_; }
  const FleetConfig& fleet() const { return session_->fleet(); }
  const Session& session() const { return *session_; }
  ControlClient& control() { return control_; }
  AsyncQueue& queue() { return queue_; }

 private:
  // Checks them all, and then readies them to run together.
  absl::Status Prepare(std::span<Operation> operations) const;

  const ClientOptions options_;
  const std::unique_ptr<Session> session_;
  ConnectionPool connection_pool_;
  ControlClient control_;
  RequestExecutor executor_;
  AsyncQueue queue_;

  Mutex dependents_mutex_;
  std::vector<std::weak_ptr<Dependent>> dependents_ ABSL_GUARDED_BY(dependents_mutex_);
};

// Converts the controller's record of a table to the public type.
absl::StatusOr<TableInfo> ToTableInfo(const v1::Table& table);

}  // namespace rowfleet
