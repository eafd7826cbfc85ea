#pragma once

#include <memory>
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

  // The result may outlive the registry. An error lists the names that there are.
  using Function = std::shared_ptr<const HandlerFunction>;
  absl::StatusOr<Function> FindPush(const std::string& name) const;
  absl::StatusOr<Function> FindPull(const std::string& name) const;

 private:
  std::map<std::string, Function> push_;
  std::map<std::string, Function> pull_;
};

}  // namespace rowfleet
