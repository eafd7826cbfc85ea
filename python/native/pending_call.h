#pragma once

#include <list>

#include "python/native/waiting.h"

namespace rowfleet {

using Loans = std::list<Borrowed>;

// Keeps an asynchronous call's memory until it is done, even if Python drops this.
class PendingCall {
 public:
  // `start` uses `memory`, and `more`. It is run without the GIL.
  PendingCall(Loans memory, const std::function<Future()>& start,
              std::shared_ptr<void> more = nullptr)
      : loan_{std::nullopt, std::move(memory), std::move(more)} {
    ReleaseOrphans();
    try {
      RunInterruptibly([&] { loan_.future = start(); });
    } catch (const nb::python_error&) {
      Abandon();
      throw;
    }
  }

  ~PendingCall() { Abandon(); }
  PendingCall(const PendingCall&) = delete;

  const Future& future() const { return *loan_.future; }

  static void ReleaseOrphans() {
    if (IsForked()) return;
    // Letting memory go may run Python code, and so other threads: the list is done with by then.
    std::list<Loan> done;
    for (auto next = Orphans().begin(); next != Orphans().end();) {
      if (const auto loan = next++; loan->future->IsDone())
        done.splice(done.end(), Orphans(), loan);
    }
  }

 private:
  struct Loan {
    std::optional<Future> future;
    Loans memory;
    std::shared_ptr<void> more;
  };

  // Guarded by the GIL. It is never destroyed, as a call may outlast Python.
  static std::list<Loan>& Orphans() {
    static auto* orphans = new std::list<Loan>;
    return *orphans;
  }

  void Abandon() {
    if (loan_.future && (IsForked() || !loan_.future->IsDone()))
      Orphans().push_back(std::move(loan_));
  }

  Loan loan_;
};

}  // namespace rowfleet
