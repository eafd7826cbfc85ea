#include "absl/synchronization/mutex.h"
#include "python/native/bindings.h"

void rowfleet::Unwrap(const absl::Status& status) {
  if (status.ok()) return;
  nb::module_::import_("rowfleet.errors")
      .attr("raise_status")(status.raw_code(),
                            nb::bytes(status.message().data(), status.message().size()));
}

NB_MODULE(_core, module) {
  // The wheel's Abseil is its own. Debian's build checks every lock for cycles, under one lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  nanobind::set_leak_warnings(false);  // Daemon threads and forked children keep their clients.
  module.attr("__version__") = ROWFLEET_VERSION;
  rowfleet::BindDefinitions(module);
  rowfleet::BindClient(module);
  rowfleet::BindRowCalls(module);
  rowfleet::BindGroups(module);
  rowfleet::BindServer(module);
}
