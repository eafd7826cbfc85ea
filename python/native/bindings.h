// The module rowfleet._core. The Python package checks and converts what users give it, so apart
// from row_calls.cc this takes only plain values and dense buffers. _core.pyi lists its contents.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "base/status.h"
#include "rowfleet/client.h"
#include "rowfleet/tls.h"

namespace rowfleet {

namespace nb = nanobind;

void BindDefinitions(nb::module_& module);
void BindClient(nb::module_& module);
void BindRowCalls(nb::module_& module);
void BindKeys(nb::module_& module);
void BindSampling(nb::module_& module);
void BindGroups(nb::module_& module);
void BindServer(nb::module_& module);

// Raises the rowfleet.Error for the status, unless it is OK.
void Unwrap(const absl::Status& status);

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Unwrap(result.status());
  return *std::move(result);
}

// These convert from and to the classes of specs.py.
Handler ToHandler(nb::handle handler);
TableSpec ToTableSpec(nb::handle spec);
nb::dict ToDict(const TableInfo& info);

FleetConfig ToFleet(const std::vector<std::string>& addresses, int copies);

template <typename T>
nb::bytearray ToBytes(const std::vector<T>& values) {
  return nb::bytearray(values.data(), values.size() * sizeof(T));
}

// Sets `value` unless `options` has None for the key.
template <typename T>
void ReadOption(const nb::dict& options, const char* key, T& value) {
  const nb::object given = options[key];
  if (given.is_none()) return;
  if constexpr (std::is_same_v<T, std::chrono::milliseconds>) {
    value = T(nb::cast<int64_t>(given));
  } else if (!nb::try_cast(given, value)) {
    Unwrap(InvalidArgument(key, " cannot be ", nb::repr(given).c_str()));
  }
}

// Reads the keys that as_options() in tls.py writes.
inline TlsOptions ReadTls(const nb::dict& options, const std::string& prefix) {
  TlsOptions tls;
  ReadOption(options, (prefix + "_ca").c_str(), tls.ca);
  ReadOption(options, (prefix + "_cert").c_str(), tls.cert);
  ReadOption(options, (prefix + "_key").c_str(), tls.key);
  ReadOption(options, (prefix + "_name").c_str(), tls.name);
  return tls;
}

// The memory of a Python object, which stays where it is while this lives. Destroy it with the GIL.
class Borrowed {
 public:
  explicit Borrowed(nb::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ~Borrowed() { PyBuffer_Release(&view_); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  template <typename T>
  std::span<T> as() const {
    return {static_cast<T*>(view_.buf), view_.len / sizeof(T)};
  }

 private:
  Py_buffer view_{};
};

}  // namespace rowfleet
