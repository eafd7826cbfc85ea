#pragma once

#include <list>

#include "python/native/waiting.h"

namespace rowfleet {

using BorrowedBuffers = std::list<Borrowed>;

// Keeps an asynchronous call's memory until it is done, even if Python drops this.
class PendingCall {
 public:
  // `start` uses `memory`, and `more`. It is run without the GIL.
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
    // Letting memory go may run Python code, and so other threads: the list is done with by then.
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

  // Guarded by the GIL. It is never destroyed, as a call may outlast Python.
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
