#include "absl/synchronization/mutex.h"
#include "python/native/bindings.h"

void rowfleet::Unwrap(const absl::Status& status) {
  if (status.ok()) return;
  nb::module_::import_("rowfleet.errors")
      .attr("raise_status")(status.raw_code(),
                            nb::bytes(status.message().data(), status.message().size()));
}

NB_MODULE(_core, module) {
  // Debian's Abseil checks every lock for deadlocks, under one global lock. The wheel has its own
  // copy of Abseil, so turning that off affects no other module.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  nanobind::set_leak_warnings(false);  // Daemon threads and forked children keep their clients.
  module.attr("__version__") = ROWFLEET_VERSION;
  rowfleet::BindDefinitions(module);
  rowfleet::BindClient(module);
  rowfleet::BindRowCalls(module);
  rowfleet::BindKeys(module);
  rowfleet::BindSampling(module);
  rowfleet::BindGroups(module);
  rowfleet::BindServer(module);
}
