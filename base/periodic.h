#pragma once

#include <functional>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/time.h"

namespace rowfleet {

// A thread that calls `step` at once, and again after each pause that `step` returns. Destruction
// waits for the step in progress, so declare a Periodic after the members that its step uses.
class Periodic {
 public:
  explicit Periodic(std::function<Duration()> step)
      : thread_([this, step = std::move(step)] {
          while (!stopped_.WaitUntil(After(step()))) {
          }
        }) {}

  ~Periodic() {
    stopped_.Set();
    thread_.join();
  }

  Periodic(const Periodic&) = delete;
  Periodic& operator=(const Periodic&) = delete;

 private:
  Event stopped_;
  std::thread thread_;
};

}  // namespace rowfleet
