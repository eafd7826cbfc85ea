#include "python/native/waiting.h"

#include <cxxabi.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <exception>

#include "base/interrupt.h"

namespace rowfleet {
namespace {

std::atomic<bool> forked = false;

// An exiting interpreter ends a daemon thread by unwinding its stack when it next takes the GIL.
// The bindings' frames cannot be unwound without the GIL, so the thread waits for the exit instead.
[[noreturn]] void ParkThread() {
  while (true) pause();
}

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
    ParkThread();
  }
  if (failure) std::rethrow_exception(failure);
}

nb::object CallOrPark(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  try {
    result = PyObject_CallObject(function.ptr(), arguments.ptr());
  } catch (const abi::__forced_unwind&) {
    ParkThread();
  }
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void RunInterruptibly(const std::function<void()>& work) {
  [[maybe_unused]] static const int watches_forks =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  if (forked) nb::module_::import_("rowfleet.errors").attr("raise_forked")();
  std::optional<nb::python_error> raised;
  const Interruptible scope([&] {
    // Only the main thread handles signals. glibc has gettid() only from 2.30.
    if (syscall(SYS_gettid) != getpid()) return false;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised.emplace();
    return raised.has_value();
  });
  WithoutGil(work);
  if (raised) throw *std::move(raised);
}

}  // namespace rowfleet
