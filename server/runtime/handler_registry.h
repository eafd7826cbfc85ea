#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "rowfleet/plugin.h"

namespace rowfleet {

// The custom handlers that this server has, by name. The registry is filled before the server
// listens, and after that any thread may read it.
class HandlerRegistry {
 public:
  absl::Status Add(const CustomHandlers& handlers);

  // Adds the handlers of a plugin. Its library is never unloaded.
  absl::Status Load(const std::string& plugin_path);

  // The result lives as long as the registry. An error lists the names that there are.
  absl::StatusOr<const HandlerFunction*> FindPush(const std::string& name) const;
  absl::StatusOr<const HandlerFunction*> FindPull(const std::string& name) const;

 private:
  CustomHandlers handlers_;
};

}  // namespace rowfleet
