// HandlerPool runs custom handlers on threads of its own, so that a request can stop waiting for
// one that does not return. Such a call cannot be ended, so the pool contains it instead: it
// reports the call, starts no other of that handler on that table, and leaves it behind when the
// server is destroyed.
//
// Threads: any thread may call any method. Threads are started on demand. One more logs the calls
// that are stuck.
//
// Invariants: a job uses only memory that it owns, so it may outlive its caller and the pool. A
// table's push handler has at most one job, and its pull handler a bounded number. Push handlers
// are called one at a time, except beside a call that has run for a second.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/time.h"
#include "rowfleet/plugin.h"

namespace rowfleet {

// One table's use of a custom handler.
struct HandlerUse {
  // As in: the push handler decay of table "emb".
  std::string ToString() const;

  TableId table_id;
  std::string table;
  std::string name;
  bool is_push;
  std::shared_ptr<const HandlerFunction> function;
};

class HandlerPool {
 public:
  // Calls the handler once. After an error, make no more calls.
  using Invoke = std::function<absl::Status(const HandlerCall&)>;
  // The calls for one request. It must own all that it refers to.
  using Work = std::function<absl::Status(const Invoke&)>;
  // Asked about ten times a second whether to go on waiting.
  using Watch = std::function<absl::Status()>;

  struct StuckCall {
    HandlerUse use;
    Duration age;
  };

  // `timeout` is how long one call may take.
  explicit HandlerPool(Duration timeout);

  // Waits for the calls in progress, except those that are stuck. No Run() may be in progress.
  ~HandlerPool();

  // Runs `work` and gives its status. It stops waiting with any error from `watch`, and with
  // DEADLINE_EXCEEDED while a call of this handler on this table is past the timeout. The work may
  // then still be running, so after an error do not touch its memory.
  absl::Status Run(HandlerUse use, Work work, const Watch& watch);

  // The oldest call of each table's handler that has run for five seconds, or past the timeout.
  std::vector<StuckCall> StuckCalls() const;

 private:
  class State;

  const std::shared_ptr<State> state_;  // The threads share it.
};

}  // namespace rowfleet
