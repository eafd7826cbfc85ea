#include "python/native/dense_array.h"

#include <array>

#include "base/ids.h"

namespace rowfleet {
namespace {

nb::object Interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

// The types, functions and attribute names of NumPy and PyTorch, looked up once.
struct Libraries {
  // The instance is never destroyed, as that would happen after the interpreter has ended.
  static Libraries& Get() {
    // The GIL guards this. A static initializer's own lock could deadlock with the GIL, which
    // importing NumPy may release.
    static Libraries* libraries = nullptr;
    if (libraries == nullptr) libraries = new Libraries;
    return *libraries;
  }

  Libraries() {
    for (const DType type : kAllDTypes) {
      if (type != DType::kBFloat16) numpy_dtypes[Raw(type)] = numpy.attr("dtype")(NameOf(type));
    }
  }

  // This never imports PyTorch: a program that has a tensor has imported it already.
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

}  // namespace

void DenseArray::Borrow(nb::handle buffer, int flags) {
  Release();
  if (PyObject_GetBuffer(buffer.ptr(), &view_, PyBUF_ND | flags) != 0) throw nb::python_error();
  object_ = nb::borrow(buffer);
  data_ = static_cast<std::byte*>(view_.buf);
  shape_.assign(view_.shape, view_.shape + view_.ndim);
}

bool DenseArray::TryBorrowArray(nb::handle given, DType dtype, int flags) {
  const Libraries& names = Libraries::Get();
  if (!given.type().is(names.ndarray) ||
      !nb::getattr(given, names.dtype).is(names.numpy_dtypes[Raw(dtype)])) {
    return false;
  }
  try {
    Borrow(given, flags);
    return true;
  } catch (const nb::python_error&) {
    return false;  // It is strided, or read-only.
  }
}

// Unlike numpy() and DLPack, none of these calls goes through PyTorch's dispatcher, which is slow.
bool DenseArray::TryBorrowTensor(nb::handle given, DType dtype) {
  Libraries& names = Libraries::Get();
  try {
    if (!names.IsTensor(given) ||
        !nb::getattr(given, names.dtype).is(names.torch_dtypes[Raw(dtype)]) ||
        !nb::getattr(given, names.is_cpu).is(Py_True) ||
        !given.attr(names.is_contiguous)().is(Py_True) || given.attr(names.is_neg)().is(Py_True)) {
      return false;
    }
    Release();
    object_ = nb::borrow(given);
    data_ = static_cast<std::byte*>(PyLong_AsVoidPtr(given.attr(names.data_ptr)().ptr()));
    for (const nb::handle size : nb::borrow<nb::tuple>(nb::getattr(given, names.shape))) {
      if (!nb::try_cast(size, shape_.emplace_back())) return false;
    }
    return data_ != nullptr;
  } catch (const nb::python_error&) {
    return false;  // It has no dense storage, as a sparse tensor has none.
  }
}

void DenseArray::Release() {
  if (!object_.is_valid()) return;
  PyBuffer_Release(&view_);
  object_.reset();
  data_ = nullptr;
  shape_.clear();
}

nb::object EmptyArray(const Shape& shape, DType dtype) {
  const Libraries& names = Libraries::Get();
  const nb::handle numpy_dtype = names.numpy_dtypes[Raw(dtype)];
  return numpy_dtype.is_valid() ? names.empty(shape, numpy_dtype) : nb::none();
}

nb::object TensorFromArray(nb::handle array) { return Libraries::Get().from_numpy(array); }

}  // namespace rowfleet
