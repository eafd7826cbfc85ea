// Push and pull handlers in C++, for a server that you embed or for `rowfleet server --plugin`.
//
// They run on the CPU, on copies of the rows. One reports a failure by throwing, and the rows that
// it was given then stay as they were. A plugin needs this header, and links nothing of Rowfleet's.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "rowfleet/tensor.h"

namespace rowfleet {

// The version rises with any change to the types below, or to the types that they contain.
inline constexpr int kPluginVersion = 1;

// A handler may keep nothing of a HandlerCall past the call. The views are aligned, and have their
// shapes.
struct HandlerCall {
  std::string_view table;
  const std::map<std::string, double>& parameters;  // Those of the client's Handler.
  std::span<const int64_t> ids;                     // Global. There is at least one.
  MutableTensorView rows;                           // One for each id. Change them in place.
  TensorView values;                                // For a push, one row for each id.
};

using HandlerFunction = std::function<void(const HandlerCall&)>;

// By name, which has only letters, digits, '_', '.' and '-'.
struct CustomHandlers {
  // A server makes one such call at a time, except that a call which has run for a second no longer
  // holds up those for other tables. The ids of a call all differ: an id's second value comes in a
  // second call, unless the Handler combines repeats.
  std::map<std::string, HandlerFunction> push;

  // These are called on many threads at once, and ids may repeat. The table does not change.
  std::map<std::string, HandlerFunction> pull;
};

// The elements of a call's rows or values. It throws if T is not the table's dtype.
template <Element T, typename Byte>
auto ElementsOf(const BasicTensorView<Byte>& view) {
  using Qualified = std::conditional_t<std::is_const_v<Byte>, const T, T>;
  if (view.dtype() != DTypeOf<T>()) throw std::invalid_argument("it is for another dtype");
  return std::span<Qualified>(reinterpret_cast<Qualified*>(view.data()), view.size());
}

}  // namespace rowfleet

// Once in a plugin:   ROWFLEET_PLUGIN(handlers) { handlers.push["name"] = Function; }
#define ROWFLEET_PLUGIN(handlers)                                                   \
  extern "C" __attribute__((visibility("default"))) int rowfleet_plugin_version() { \
    return ::rowfleet::kPluginVersion;                                              \
  }                                                                                 \
  extern "C" __attribute__((visibility("default"))) void rowfleet_plugin_register(  \
      ::rowfleet::CustomHandlers& handlers)
