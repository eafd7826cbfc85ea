#pragma once

#include <functional>
#include <span>

#include "client/control.h"
#include "client/lanes.h"
#include "client/mappings.h"
#include "client/operation.h"
#include "client/sequencer.h"
#include "client/session.h"
#include "client/step_watch.h"
#include "net/retry.h"
#include "rowfleet/client_options.h"

namespace rowfleet {

// Moves rows between the caller's buffers and the fleet. Thread-safe.
class Transfers {
 public:
  using OnDone = std::function<void(Operation&)>;

  // All four outlive it.
  Transfers(const ClientOptions& options, const Session& session, LanePool& lanes, Control& control)
      : options_(options),
        session_(session),
        lanes_(lanes),
        control_(control),
        mappings_(session.credentials().token) {}

  // Runs checked operations on the calling thread, talking to all partitions at once. Each ends
  // with its status set and a call of `on_done`, if given, after which it is not touched again.
  void Run(std::span<Operation* const> operations, const OnDone& on_done);

  void UnmapAll() { mappings_.Clear(); }

 private:
  // Sends and receives all that the operations have, and calls `on_carried` for each.
  void Carry(std::span<Operation* const> operations, const OnDone& on_carried);
  void AwaitSteps(std::span<StepWatch> watches);

  const ClientOptions& options_;
  const Session& session_;
  LanePool& lanes_;
  Control& control_;
  Mappings mappings_;
  Sequencer sequencer_;
  Outages outages_;
};

}  // namespace rowfleet
