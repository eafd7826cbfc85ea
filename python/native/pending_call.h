#pragma once

#include <list>

#include "python/native/waiting.h"

namespace rowfleet {

using BorrowedBuffers = std::list<Borrowed>;

// An asynchronous call and the Python memory that it uses. If Python drops this before the call is
// done, the memory moves to a global list, from which ReleaseFinished() frees it later.
class PendingCall {
 public:
  // Runs `start` without the GIL. `memory` and `more` are kept alive until its call is done.
  PendingCall(BorrowedBuffers memory, const std::function<Future()>& start,
              std::shared_ptr<void> more = nullptr)
      : state_{std::nullopt, std::move(memory), std::move(more)} {
    ReleaseFinished();
    try {
      RunInterruptibly([&] { state_.future = start(); });
    } catch (const nb::python_error&) {
      Abandon();
      throw;
    }
  }

  ~PendingCall() { Abandon(); }
  PendingCall(const PendingCall&) = delete;

  const Future& future() const { return *state_.future; }

  static void ReleaseFinished() {
    if (IsForked()) return;
    // Releasing a buffer may run Python code, and so let another thread change the global list.
    // The finished calls are therefore moved out first, and destroyed after the loop.
    std::list<State> done;
    for (auto next = Abandoned().begin(); next != Abandoned().end();) {
      if (const auto state = next++; state->future->IsDone())
        done.splice(done.end(), Abandoned(), state);
    }
  }

 private:
  struct State {
    std::optional<Future> future;
    BorrowedBuffers memory;
    std::shared_ptr<void> more;
  };

  // The calls that were dropped while they ran. The GIL guards the list, which is never destroyed,
  // as a call may outlast the interpreter.
  static std::list<State>& Abandoned() {
    static auto* abandoned = new std::list<State>;
    return *abandoned;
  }

  void Abandon() {
    if (state_.future && (IsForked() || !state_.future->IsDone()))
      Abandoned().push_back(std::move(state_));
  }

  State state_;
};

}  // namespace rowfleet
