// How native calls wait: without the GIL, open to Ctrl-C, and never in a forked child.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "python/native/bindings.h"

namespace rowfleet {

// Whether this process was forked from one that had used gRPC. It then lacks gRPC's threads.
bool IsForked();

// Releases the GIL while `work` runs.
void WithoutGil(const std::function<void()>& work);

// Returns function(*arguments). Use it for Python code that a daemon thread may be running while
// the interpreter exits: the thread is then parked, where a plain call would abort the process.
nb::object CallOrPark(nb::handle function, const nb::tuple& arguments);

// Runs `work` without the GIL, and lets Python's signal handlers run during its waits. If one
// raises, as at Ctrl-C, the waits end and this rethrows. In a forked child it raises ForkError.
void RunInterruptibly(const std::function<void()>& work);

// Wraps every call that may use gRPC. `work` returns a Status or a StatusOr, whose value is
// returned and whose error is raised.
template <typename Work>
auto Blocking(Work work) {
  std::optional<decltype(work())> result;
  RunInterruptibly([&] { result.emplace(work()); });
  return Unwrap(*std::move(result));
}

// Owns an object whose destructor may join threads, and so destroys it without the GIL. A forked
// child leaks it instead, as those threads do not exist there.
template <typename T>
class Threaded {
 public:
  explicit Threaded(std::unique_ptr<T> value) : value_(std::move(value)) {}
  explicit Threaded(T&& value) : value_(std::make_unique<T>(std::move(value))) {}
  Threaded(Threaded&&) noexcept = default;
  Threaded(const Threaded&) = delete;

  ~Threaded() {
    T* value = value_.release();
    if (value != nullptr && !IsForked()) WithoutGil([&] { delete value; });
  }

  T* operator->() const { return value_.get(); }
  T& operator*() const { return *value_; }

 private:
  std::unique_ptr<T> value_;
};

}  // namespace rowfleet
