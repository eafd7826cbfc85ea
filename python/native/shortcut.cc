// The usual call, done without the package's conversions: flat int64 ids and dense rows of the
// table's dtype, in NumPy arrays or in tensors on the CPU. After a wait for the network the caches
// are cold, and each line of Python takes several times as long.
#include <array>

#include "base/ids.h"
#include "python/native/waiting.h"

namespace rowfleet {
namespace {

nb::object Interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

// It is never destroyed, as that would come after Python's end.
struct Libraries {
  static Libraries& Get() {
    static Libraries* libraries = nullptr;  // Guarded by the GIL, which an import may let go.
    if (libraries == nullptr) libraries = new Libraries;
    return *libraries;
  }

  Libraries() {
    for (const DType type : kAllDTypes) {
      if (type != DType::kBFloat16) numpy_dtypes[Raw(type)] = numpy.attr("dtype")(NameOf(type));
    }
  }

  // Without importing PyTorch.
  bool IsTensor(nb::handle object) {
    if (!tensor.is_valid()) {
      const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
      if (!torch.is_valid() || !object.type().is(nb::getattr(torch, "Tensor", nb::none()))) {
        return false;
      }
      for (const DType type : kAllDTypes)
        torch_dtypes[Raw(type)] = torch.attr(nb::cast(NameOf(type)));
      from_numpy = torch.attr("from_numpy");
      tensor = torch.attr("Tensor");
    }
    return object.type().is(tensor);
  }

  using ByDType = std::array<nb::object, kAllDTypes.size() + 1>;

  nb::module_ numpy = nb::module_::import_("numpy");
  nb::object ndarray = numpy.attr("ndarray");
  nb::object empty = numpy.attr("empty");
  ByDType numpy_dtypes;
  nb::object tensor;
  nb::object from_numpy;
  ByDType torch_dtypes;
  nb::object dtype = Interned("dtype");
  nb::object shape = Interned("shape");
  nb::object is_cpu = Interned("is_cpu");
  nb::object is_contiguous = Interned("is_contiguous");
  nb::object is_neg = Interned("is_neg");
  nb::object data_ptr = Interned("data_ptr");
};

// The caller keeps the object alive.
class PlainArray {
 public:
  PlainArray() = default;
  PlainArray(const PlainArray&) = delete;
  ~PlainArray() { PyBuffer_Release(&view_); }

  // False if it is anything else than a dense array or tensor of that dtype.
  bool Take(nb::handle given, DType dtype, int flags = 0) {
    Libraries& names = Libraries::Get();
    try {
      if (given.type().is(names.ndarray)) return TakeArray(given, dtype, flags, names);
      return names.IsTensor(given) && TakeTensor(given, dtype, names);
    } catch (const nb::python_error&) {
      return false;
    }
  }

  bool TakeIds(nb::handle given) {
    return Take(given, DType::kInt64) && shape_.size() == 1 &&
           reinterpret_cast<uintptr_t>(data_) % alignof(int64_t) == 0;
  }

  Ids ids() const { return {static_cast<const int64_t*>(data_), static_cast<size_t>(shape_[0])}; }
  void* data() const { return data_; }
  bool HasShape(const Shape& shape) const { return shape_ == shape; }

 private:
  bool TakeArray(nb::handle array, DType dtype, int flags, const Libraries& names) {
    if (!nb::getattr(array, names.dtype).is(names.numpy_dtypes[Raw(dtype)])) return false;
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_ND | flags) != 0) throw nb::python_error();
    data_ = view_.buf;
    shape_.assign(view_.shape, view_.shape + view_.ndim);
    return true;
  }

  // Unlike numpy() and DLPack, none of these goes through PyTorch's dispatcher.
  bool TakeTensor(nb::handle tensor, DType dtype, const Libraries& names) {
    if (!nb::getattr(tensor, names.dtype).is(names.torch_dtypes[Raw(dtype)]) ||
        !nb::getattr(tensor, names.is_cpu).is(Py_True) ||
        !tensor.attr(names.is_contiguous)().is(Py_True) ||
        tensor.attr(names.is_neg)().is(Py_True)) {
      return false;
    }
    data_ = PyLong_AsVoidPtr(tensor.attr(names.data_ptr)().ptr());
    return data_ != nullptr && nb::try_cast(nb::getattr(tensor, names.shape), shape_);
  }

  Py_buffer view_{};
  void* data_ = nullptr;
  Shape shape_;
};

Shape ShapeFor(const Table& table, Ids ids) {
  Shape shape = table.shape();
  shape[0] = std::ssize(ids);
  return shape;
}

// Gives None, and does nothing, if the call is not the usual one.
template <absl::Status (Table::*kFetch)(Ids, const MutableTensorView&) const>
nb::object TryFetch(const Threaded<Table>& table, nb::handle given_ids, nb::handle out) {
  constexpr int64_t kLarge = 32 << 20;
  Libraries& libraries = Libraries::Get();
  PlainArray ids;
  PlainArray rows;
  if (!ids.TakeIds(given_ids)) return nb::none();
  Shape shape = ShapeFor(*table, ids.ids());
  // The package has better memory for a large result.
  if (out.is_none() && ByteSize(table->dtype(), shape).value_or(kLarge) >= kLarge)
    return nb::none();
  nb::object result = out.is_none() ? nb::none() : nb::borrow(out);
  const nb::handle dtype = libraries.numpy_dtypes[Raw(table->dtype())];
  if (out.is_none() && dtype.is_valid()) result = libraries.empty(shape, dtype);
  if (!rows.Take(result, table->dtype(), PyBUF_WRITABLE) || !rows.HasShape(shape))
    return nb::none();
  if (out.is_none() && !given_ids.type().is(libraries.ndarray))
    result = libraries.from_numpy(result);
  Blocking([&] {
    return (*table.*kFetch)(ids.ids(), {rows.data(), table->dtype(), std::move(shape)});
  });
  return result;
}

// Gives false likewise.
bool TrySend(const Threaded<Table>& table, nb::handle given_ids, nb::handle values,
             const PushOptions* push) {
  PlainArray ids;
  PlainArray rows;
  if (!ids.TakeIds(given_ids) || !rows.Take(values, table->dtype())) return false;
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
  module.def("try_pull", TryFetch<&Table::Pull>, nb::arg(), any, any);
  module.def("try_read", TryFetch<&Table::Read>, nb::arg(), any, any);
  module.def(
      "try_push",
      [](const Threaded<Table>& table, nb::handle ids, nb::handle values, nb::handle step,
         nb::handle lr) {
        PushOptions options;
        return nb::try_cast(step, options.step) && nb::try_cast(lr, options.learning_rate) &&
               TrySend(table, ids, values, &options);
      },
      nb::arg(), any, any, any, any);
  module.def(
      "try_assign",
      [](const Threaded<Table>& table, nb::handle ids, nb::handle values) {
        return TrySend(table, ids, values, nullptr);
      },
      nb::arg(), any, any);
}

}  // namespace rowfleet
