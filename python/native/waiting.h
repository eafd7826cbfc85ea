// How native calls wait: without the GIL, open to Ctrl-C, and never in a forked child.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "python/native/bindings.h"

namespace rowfleet {

// Whether this process was forked from one that had used gRPC, whose threads it therefore lacks.
bool IsForked();

void WithoutGil(const std::function<void()>& work);

// Returns function(*arguments). Use it for Python code that a daemon thread may be running while
// the interpreter exits: the thread is then parked, where a plain call would abort the process.
nb::object CallOrPark(nb::handle function, const nb::tuple& arguments);

// It raises what a signal handler has raised meanwhile.
void RunInterruptibly(const std::function<void()>& work);

// For every call that may use gRPC. `work` gives a Status or a StatusOr.
template <typename Work>
auto Blocking(Work work) {
  std::optional<decltype(work())> result;
  RunInterruptibly([&] { result.emplace(work()); });
  return Unwrap(*std::move(result));
}

// Owns what has threads, or a share in them. A forked child leaves it alone.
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
