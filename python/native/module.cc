#include "absl/synchronization/mutex.h"
#include "python/native/bindings.h"

NB_MODULE(_core, module) {
  // The wheel's Abseil is its own. Debian's build checks every lock for cycles, under one lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  nanobind::set_leak_warnings(false);  // Daemon threads and forked children keep their clients.
  module.attr("__version__") = ROWFLEET_VERSION;
  rowfleet::BindDefinitions(module);
  rowfleet::BindClient(module);
  rowfleet::BindTransfers(module);
  rowfleet::BindShortcuts(module);
  rowfleet::BindServer(module);
}
