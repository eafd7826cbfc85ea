// Reads and writes the memory of NumPy arrays and PyTorch tensors in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "python/native/bindings.h"

namespace rowfleet {

// The C-contiguous CPU memory of an array or a tensor, which it keeps alive. Use and destroy it
// with the GIL. `flags` is PyBUF_SIMPLE to read the memory, or PyBUF_WRITABLE to write it too.
class DenseArray {
 public:
  DenseArray() = default;
  DenseArray(const DenseArray&) = delete;
  DenseArray& operator=(const DenseArray&) = delete;
  ~DenseArray() { Release(); }

  // Takes any dense object with the buffer protocol, whatever its dtype, or raises.
  void Borrow(nb::handle buffer, int flags);

  // Each returns false unless `given` is dense, has that dtype, and is a plain numpy.ndarray or
  // torch.Tensor rather than a subclass. Nothing stops Python code from replacing a tensor's
  // storage, so borrow a tensor only for the length of a blocking call.
  bool TryBorrowArray(nb::handle given, DType dtype, int flags);
  bool TryBorrowTensor(nb::handle given, DType dtype);

  void Release();

  nb::handle object() const { return object_; }
  std::byte* data() const { return data_; }
  std::span<const int64_t> shape() const { return shape_; }

  size_t bytes() const { return view_.len; }  // 0 for a tensor.
  bool is_tensor() const { return view_.obj == nullptr; }

 private:
  nb::object object_;
  Py_buffer view_{};
  std::byte* data_ = nullptr;
  absl::InlinedVector<int64_t, 4> shape_;
};

// numpy.empty(shape, dtype), or None for bfloat16, which NumPy lacks.
nb::object EmptyArray(const Shape& shape, DType dtype);

// torch.from_numpy(array). TryBorrowTensor() must have succeeded before, which finds PyTorch.
nb::object TensorFromArray(nb::handle array);

}  // namespace rowfleet
