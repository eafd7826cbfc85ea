// The usual call, done without the package's conversions: flat int64 ids and dense rows of the
// table's dtype, in NumPy arrays or in tensors on the CPU. After a wait for the network the caches
// are cold, and each line of Python takes several times as long.
#include <algorithm>

#include "python/native/waiting.h"

namespace rowfleet {
namespace {

// It is never destroyed, as that would come after Python's end.
struct Libraries {
  static Libraries& Get() {
    static Libraries* libraries = nullptr;  // Guarded by the GIL, which an import may let go.
    if (libraries == nullptr) libraries = new Libraries;
    return *libraries;
  }

  // Without importing PyTorch.
  bool IsTensor(nb::handle object) {
    if (!tensor.is_valid()) {
      const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
      if (!torch.is_valid() || !object.type().is(nb::getattr(torch, "Tensor", nb::none())))
        return false;
      from_numpy = torch.attr("from_numpy");
      tensor = torch.attr("Tensor");
    }
    return object.type().is(tensor);
  }

  nb::module_ numpy = nb::module_::import_("numpy");
  nb::object ndarray = numpy.attr("ndarray");
  nb::object empty = numpy.attr("empty");
  nb::object int64 = numpy.attr("dtype")("int64");
  nb::object dtype_name = nb::steal(PyUnicode_InternFromString("dtype"));
  nb::object numpy_name = nb::steal(PyUnicode_InternFromString("numpy"));
  nb::object tensor;
  nb::object from_numpy;
};

class PlainArray {
 public:
  PlainArray() = default;
  PlainArray(const PlainArray&) = delete;
  ~PlainArray() { PyBuffer_Release(&view_); }

  // False if it is anything else than a dense array or tensor of that dtype.
  bool Take(nb::handle given, nb::handle dtype, int flags = 0) {
    Libraries& libraries = Libraries::Get();
    nb::object array = nb::borrow(given);
    if (!given.type().is(libraries.ndarray)) {
      if (!libraries.IsTensor(given)) return false;
      array = nb::steal(PyObject_CallMethodNoArgs(given.ptr(), libraries.numpy_name.ptr()));
    }
    const bool taken = array.is_valid() && nb::getattr(array, libraries.dtype_name).is(dtype) &&
                       PyObject_GetBuffer(array.ptr(), &view_, PyBUF_ND | flags) == 0;
    if (!taken) PyErr_Clear();
    return taken;
  }

  bool TakeIds(nb::handle given) {
    return Take(given, Libraries::Get().int64) && view_.ndim == 1 &&
           reinterpret_cast<uintptr_t>(view_.buf) % alignof(int64_t) == 0;
  }

  Ids ids() const {
    return {static_cast<const int64_t*>(view_.buf), static_cast<size_t>(view_.shape[0])};
  }
  void* data() const { return view_.buf; }
  bool HasShape(const Shape& shape) const {
    return std::ranges::equal(std::span(view_.shape, view_.ndim), shape);
  }

 private:
  Py_buffer view_{};
};

Shape ShapeFor(const Table& table, Ids ids) {
  Shape shape = table.shape();
  shape[0] = std::ssize(ids);
  return shape;
}

// Gives None, and does nothing, if the call is not the usual one.
template <absl::Status (Table::*kFetch)(Ids, const MutableTensorView&) const>
nb::object TryFetch(const Threaded<Table>& table, nb::handle dtype, nb::handle given_ids,
                    nb::handle out) {
  Libraries& libraries = Libraries::Get();
  PlainArray ids;
  PlainArray rows;
  if (!ids.TakeIds(given_ids)) return nb::none();
  Shape shape = ShapeFor(*table, ids.ids());
  nb::object result = out.is_none() ? nb::none() : nb::borrow(out);
  if (out.is_none() && !dtype.is_none()) result = libraries.empty(shape, dtype);
  if (!rows.Take(result, dtype, PyBUF_WRITABLE) || !rows.HasShape(shape)) return nb::none();
  if (out.is_none() && !given_ids.type().is(libraries.ndarray))
    result = libraries.from_numpy(result);
  Blocking([&] {
    return (*table.*kFetch)(ids.ids(), {rows.data(), table->dtype(), std::move(shape)});
  });
  return result;
}

// Gives false likewise.
bool TrySend(const Threaded<Table>& table, nb::handle dtype, nb::handle given_ids,
             nb::handle values, const PushOptions* push) {
  PlainArray ids;
  PlainArray rows;
  if (!ids.TakeIds(given_ids) || !rows.Take(values, dtype)) return false;
  Shape shape = ShapeFor(*table, ids.ids());
  if (!rows.HasShape(shape)) return false;
  const TensorView view(rows.data(), table->dtype(), std::move(shape));
  Blocking([&] {
    return push != nullptr ? table->Push(ids.ids(), view, *push) : table->Assign(ids.ids(), view);
  });
  return true;
}

}  // namespace

void BindShortcuts(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("try_pull", TryFetch<&Table::Pull>, nb::arg(), any, any, any);
  module.def("try_read", TryFetch<&Table::Read>, nb::arg(), any, any, any);
  module.def(
      "try_push",
      [](const Threaded<Table>& table, nb::handle dtype, nb::handle ids, nb::handle values,
         nb::handle step, nb::handle lr) {
        PushOptions options;
        return nb::try_cast(step, options.step) && nb::try_cast(lr, options.learning_rate) &&
               TrySend(table, dtype, ids, values, &options);
      },
      nb::arg(), any, any, any, any, any);
  module.def(
      "try_assign",
      [](const Threaded<Table>& table, nb::handle dtype, nb::handle ids, nb::handle values) {
        return TrySend(table, dtype, ids, values, nullptr);
      },
      nb::arg(), any, any, any);
}

}  // namespace rowfleet
