// Pulls and pushes. Every one of them is a RowCall, whether it blocks, is asynchronous, or is part
// of a batch.
#include <algorithm>
#include <optional>
#include <vector>

#include "base/time.h"
#include "python/native/dense_array.h"
#include "python/native/pending_call.h"

namespace rowfleet {
namespace {

// The numbers are those in _calls.py.
enum class CallKind { kPull, kRead, kPush, kAssign, kPullPooled };

// Whether Python code can run between the making of a call and its end.
enum class CallTiming { kImmediate, kDeferred };

// One call on one table, with the memory of its ids and its rows. Every method except Run()
// needs the GIL. The table must outlive it.
//
// It takes the arguments as the user gave them. The usual ones are used in place: flat int64 ids,
// and dense rows of the table's dtype on the CPU. That runs no Python code, which is several times
// as slow as usual once a wait for the network has left the caches cold. All other arguments go to
// `convert`, which is Converter.convert in _calls.py, and which also reports what is wrong.
class RowCall {
 public:
  // `rows` is the values of a write, or else `out`, which may be None. `options` is (step, lr,
  // wire_dtype, divisor) for a push, (offsets, weights, mode) for a pooled pull, and otherwise
  // empty.
  RowCall(const Threaded<Table>& table, nb::handle convert, int kind, nb::handle ids,
          nb::handle rows, const nb::tuple& options, CallTiming timing)
      : table_(*table), kind_(static_cast<CallKind>(kind)), shape_(table_.shape()) {
    if (!TryInPlace(ids, rows, options, timing)) {
      TakeConverted(CallOrPark(convert, nb::make_tuple(kind, ids, rows, options)));
    }
  }

  // Lets the user change the array of ids before the call is made.
  void CopyIds() {
    copied_ids_ = std::vector(ids_.begin(), ids_.end());
    ids_ = copied_ids_;
    id_memory_.Release();
  }

  absl::Status Run() const { return CallOn<absl::Status>(table_); }
  void AddTo(Batch& batch) const { CallOn<Batch&>(batch, table_); }

  // The object that the rows lie in. For a deferred call it has the buffer protocol.
  nb::handle rows() const { return row_memory_.object(); }

  // What the user gets once the call is done. It is None for a write.
  nb::object Result() const {
    return finish_.is_none() ? result_ : CallOrPark(finish_, nb::make_tuple());
  }

 private:
  bool writes() const { return kind_ == CallKind::kPush || kind_ == CallKind::kAssign; }
  int row_flags() const { return writes() ? PyBUF_SIMPLE : PyBUF_WRITABLE; }

  bool TryInPlace(nb::handle ids, nb::handle rows, const nb::tuple& options, CallTiming timing) {
    const auto borrow = [&](DenseArray& memory, nb::handle given, DType dtype, int flags) {
      return memory.TryBorrowArray(given, dtype, flags) ||
             (timing == CallTiming::kImmediate && memory.TryBorrowTensor(given, dtype));
    };
    if (kind_ == CallKind::kPullPooled) return false;
    if (kind_ == CallKind::kPush && !TryPushOptions(options)) return false;
    if (!borrow(id_memory_, ids, DType::kInt64, PyBUF_SIMPLE) || id_memory_.shape().size() != 1 ||
        reinterpret_cast<uintptr_t>(id_memory_.data()) % alignof(int64_t) != 0) {
      return false;
    }
    shape_[0] = id_memory_.shape()[0];
    ids_ = Ids(reinterpret_cast<const int64_t*>(id_memory_.data()), shape_[0]);

    const bool allocates = !writes() && rows.is_none();
    constexpr int64_t kLarge = 32 << 20;  // From this size on, _results.py reuses memory.
    if (allocates && ByteSize(table_.dtype(), shape_).value_or(kLarge) >= kLarge) return false;
    const nb::object array = allocates ? EmptyArray(shape_, table_.dtype()) : nb::borrow(rows);
    if (!borrow(row_memory_, array, table_.dtype(), row_flags()) ||
        !std::ranges::equal(row_memory_.shape(), shape_)) {
      return false;
    }
    if (!writes()) result_ = allocates && id_memory_.is_tensor() ? TensorFromArray(array) : array;
    return true;
  }

  bool TryPushOptions(nb::handle options) {
    std::optional<std::string> wire_dtype;
    if (!(nb::try_cast(options[0], push_.step) && nb::try_cast(options[1], push_.learning_rate) &&
          nb::try_cast(options[2], wire_dtype) && nb::try_cast(options[3], push_.divisor))) {
      return false;
    }
    if (wire_dtype == "float16") push_.wire_dtype = DType::kFloat16;
    if (wire_dtype == "bfloat16") push_.wire_dtype = DType::kBFloat16;
    return wire_dtype.has_value() == push_.wire_dtype.has_value();
  }

  // Takes a Converted of _calls.py, whose buffers have been checked against the table.
  void TakeConverted(const nb::object& converted) {
    id_memory_.Borrow(converted[0], PyBUF_SIMPLE);
    ids_ = Ids(reinterpret_cast<const int64_t*>(id_memory_.data()),
               id_memory_.bytes() / sizeof(int64_t));
    row_memory_.Borrow(converted[1], row_flags());
    shape_[0] = row_memory_.bytes() / (table_.row_elements() * SizeOf(table_.dtype()));
    const nb::object options = converted[2];
    if (kind_ == CallKind::kPush) {
      if (!TryPushOptions(options)) throw nb::cast_error();
    } else if (kind_ == CallKind::kPullPooled) {
      offsets_ = bag_memory_.emplace_back(options[0]).as<const int64_t>();
      weights_ = bag_memory_.emplace_back(options[1]).as<const float>();
      pooling_ = nb::cast<bool>(options[2]) ? Pooling::kMean : Pooling::kSum;
    }
    finish_ = converted[3];
  }

  // Table and Batch have the same methods, except that those of Batch take the table first.
  template <typename Returned, typename Target, typename... TableArgument>
  Returned CallOn(Target& target, const TableArgument&... table) const {
    const auto out = [&] { return MutableTensorView(row_memory_.data(), table_.dtype(), shape_); };
    const auto values = [&] { return TensorView(row_memory_.data(), table_.dtype(), shape_); };
    switch (kind_) {
      case CallKind::kPull:
        return target.Pull(table..., ids_, out());
      case CallKind::kRead:
        return target.Read(table..., ids_, out());
      case CallKind::kPush:
        return target.Push(table..., ids_, values(), push_);
      case CallKind::kAssign:
        return target.Assign(table..., ids_, values());
      default:
        return target.PullPooled(table..., Bags{ids_, offsets_, weights_, pooling_}, out());
    }
  }

  const Table& table_;
  const CallKind kind_;

  DenseArray id_memory_;
  std::vector<int64_t> copied_ids_;
  Ids ids_;  // In one of the two above.

  DenseArray row_memory_;
  Shape shape_;  // Of the rows.

  PushOptions push_;

  std::list<Borrowed> bag_memory_;
  std::span<const int64_t> offsets_;
  std::span<const float> weights_;
  Pooling pooling_ = Pooling::kSum;

  // The result is what `finish_` returns, or `result_` if there is no such function.
  nb::object result_ = nb::none();
  nb::object finish_ = nb::none();
};

Batch ToBatch(const nb::list& calls) {
  Batch batch;
  for (const nb::handle call : calls) nb::cast<const RowCall&>(call).AddTo(batch);
  return batch;
}

}  // namespace

void BindRowCalls(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<RowCall>(module, "RowCall")
      .def(
          "__init__",
          [](RowCall* self, const Threaded<Table>& table, nb::handle convert, int kind,
             nb::handle ids, nb::handle rows, const nb::tuple& options) {
            new (self) RowCall(table, convert, kind, ids, rows, options, CallTiming::kDeferred);
          },
          nb::arg(), nb::arg(), nb::arg(), any, any, nb::arg(), nb::keep_alive<1, 2>())
      .def("copy_ids", [](RowCall& call) { call.CopyIds(); })
      .def("result", [](const RowCall& call) { return call.Result(); });

  // Makes a RowCall, runs it and returns its result, with no Python object for the call itself.
  module.def(
      "run_one",
      [](const Threaded<Table>& table, nb::handle convert, int kind, nb::handle ids,
         nb::handle rows, const nb::tuple& options) {
        const RowCall call(table, convert, kind, ids, rows, options, CallTiming::kImmediate);
        Blocking([&] { return call.Run(); });
        return call.Result();
      },
      nb::arg(), nb::arg(), nb::arg(), any, any, nb::arg());

  module.def("run", [](const Threaded<Client>& client, const nb::list& calls) {
    const Batch batch = ToBatch(calls);
    Blocking([&] { return client->Run(batch); });
  });

  module.def("release_finished", PendingCall::ReleaseFinished);
  nb::class_<PendingCall>(module, "PendingCall")
      .def("__init__",
           [](PendingCall* self, const Threaded<Client>& client, const nb::list& calls) {
             const Batch batch = ToBatch(calls);
             // RunAsync() copies the ids and the bags, so only the rows have to stay.
             BorrowedBuffers buffers;
             for (const nb::handle call : calls) {
               buffers.emplace_back(nb::cast<const RowCall&>(call).rows());
             }
             new (self) PendingCall(std::move(buffers), [&] { return client->RunAsync(batch); });
           })
      .def("wait_for",
           [](const PendingCall& call, int64_t ms) {
             return Blocking(
                 [&] { return absl::StatusOr<bool>(call.future().WaitFor(Duration(ms))); });
           })
      .def("wait", [](const PendingCall& call) { Blocking([&] { return call.future().Wait(); }); });
}

}  // namespace rowfleet
