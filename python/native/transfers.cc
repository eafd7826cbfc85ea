// Pulls and pushes, straight from and into Python's memory.
#include "base/status.h"
#include "base/time.h"
#include "python/native/pending_call.h"

namespace rowfleet {
namespace {

// As in _calls.py.
enum class CallKind { kPull, kRead, kPush, kAssign, kPullPooled };

// Each call is a tuple of its kind, table, ids and rows. A push's goes on with its step and its
// learning rate, and a pooled pull's with its offsets, its weights and whether it takes the mean.
Batch ToBatch(const nb::list& calls, Loans& loans) {
  Batch batch;
  for (const nb::handle item : calls) {
    const auto call = nb::cast<nb::tuple>(item);
    const auto kind = static_cast<CallKind>(nb::cast<int>(call[0]));
    const Table& table = *nb::cast<const Threaded<Table>&>(call[1]);
    const Ids ids = loans.emplace_back(call[2]).as<const int64_t>();
    const bool writes = kind == CallKind::kPush || kind == CallKind::kAssign;
    const std::span bytes =
        loans.emplace_back(call[3], writes ? PyBUF_SIMPLE : PyBUF_WRITABLE).as<std::byte>();
    Shape shape = table.shape();
    shape[0] = bytes.size() / (table.row_elements() * SizeOf(table.dtype()));
    if (writes) {
      const TensorView values(bytes.data(), table.dtype(), std::move(shape));
      if (kind == CallKind::kAssign) {
        batch.Assign(table, ids, values);
      } else {
        batch.Push(
            table, ids, values,
            {nb::cast<std::optional<int64_t>>(call[4]), nb::cast<std::optional<double>>(call[5])});
      }
      continue;
    }
    const MutableTensorView out(bytes.data(), table.dtype(), std::move(shape));
    if (kind == CallKind::kPull) batch.Pull(table, ids, out);
    if (kind == CallKind::kRead) batch.Read(table, ids, out);
    if (kind != CallKind::kPullPooled) continue;
    const Bags bags{ids, loans.emplace_back(call[4]).as<const int64_t>(),
                    loans.emplace_back(call[5]).as<const float>(),
                    nb::cast<bool>(call[6]) ? Pooling::kMean : Pooling::kSum};
    batch.PullPooled(table, bags, out);
  }
  return batch;
}

}  // namespace

void BindTransfers(nb::module_& module) {
  module.def("run", [](const Threaded<Client>& client, const nb::list& calls) {
    Loans loans;
    const Batch batch = ToBatch(calls, loans);
    Blocking([&] { return client->Run(batch); });
  });
  module.def("release_finished", PendingCall::ReleaseOrphans);
  nb::class_<PendingCall>(module, "PendingCall")
      .def("__init__",
           [](PendingCall* self, const Threaded<Client>& client, const nb::list& calls) {
             Loans loans;
             const Batch batch = ToBatch(calls, loans);
             new (self) PendingCall(std::move(loans), [&] { return client->RunAsync(batch); });
           })
      .def("wait_for",
           [](const PendingCall& call, int64_t ms) {
             return Blocking(
                 [&] { return absl::StatusOr<bool>(call.future().WaitFor(Duration(ms))); });
           })
      .def("wait", [](const PendingCall& call) { Blocking([&] { return call.future().Wait(); }); });
}

}  // namespace rowfleet
