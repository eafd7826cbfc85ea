#pragma once

#include <memory>
#include <vector>

#include "client/async_queue.h"
#include "client/control.h"
#include "client/transfer.h"

namespace rowfleet {

// The parts of a client, which its table handles share with it. Thread-safe.
class ClientCore {
 public:
  // `options` has its identity and token filled in.
  ClientCore(ClientOptions options, std::unique_ptr<Session> session);

  // Checks them all, and then runs them.
  absl::Status Run(std::span<Operation> operations);
  Future RunAsync(std::vector<Operation> operations);

  absl::Status Close();

  const FleetConfig& fleet() const { return session_->fleet(); }
  const Session& session() const { return *session_; }
  Control& control() { return control_; }
  AsyncQueue& queue() { return queue_; }

 private:
  // Checks them all, and then readies them to run together.
  absl::Status Prepare(std::span<Operation> operations) const;

  const ClientOptions options_;
  const std::unique_ptr<Session> session_;
  LanePool lanes_;
  Control control_;
  Transfers transfers_;
  AsyncQueue queue_;
};

}  // namespace rowfleet
