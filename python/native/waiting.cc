#include "python/native/waiting.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <exception>

#include "base/interrupt.h"

namespace rowfleet {
namespace {

std::atomic<bool> forked = false;

}  // namespace

bool IsForked() { return forked; }

void WithoutGil(const std::function<void()>& work) {
  PyThreadState* const thread = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  try {
    PyEval_RestoreThread(thread);
  } catch (const abi::__forced_unwind&) {
    // Python is exiting, and ends its daemon threads so. The frames above cannot be unwound.
    while (true) pause();
  }
  if (failure) std::rethrow_exception(failure);
}

void RunInterruptibly(const std::function<void()>& work) {
  [[maybe_unused]] static const int watches_forks =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  if (forked) nb::module_::import_("rowfleet.errors").attr("raise_forked")();
  std::optional<nb::python_error> raised;
  const Interruptible scope([&] {
    if (gettid() != getpid()) return false;  // Only the main thread handles signals.
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised.emplace();
    return raised.has_value();
  });
  WithoutGil(work);
  if (raised) throw *std::move(raised);
}

}  // namespace rowfleet
