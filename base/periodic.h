#pragma once

#include <functional>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/thread.h"
#include "base/time.h"

namespace rowfleet {

// A thread that calls `step` at once, and again after each pause that `step` returns. Destruction
// waits for the step in progress, so declare a Periodic after the members that its step uses.
//
// A step that throws is logged, and soon tried again. The constructor throws if there is no thread
// to be had: see CatchExceptions().
class Periodic {
 public:
  explicit Periodic(std::function<Duration()> step)
      : thread_([this, step = std::move(step)] {
          Duration pause;
          do {
            pause = kPauseAfterException;
            LogExceptions("a periodic task", [&] { pause = step(); });
          } while (!stopped_.WaitUntil(After(pause)));
        }) {}

  ~Periodic() {
    stopped_.Set();
    thread_.join();
  }

  Periodic(const Periodic&) = delete;
  Periodic& operator=(const Periodic&) = delete;

 private:
  static constexpr Duration kPauseAfterException{100};

  Event stopped_;
  std::thread thread_;
};

}  // namespace rowfleet
