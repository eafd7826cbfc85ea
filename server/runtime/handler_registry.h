#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "rowfleet/plugin.h"

namespace rowfleet {

// The handlers whose code this server has. It is filled before the server listens.
class HandlerRegistry {
 public:
  absl::Status Add(const CustomHandlers& handlers);

  // The library stays loaded for good.
  absl::Status Load(const std::string& plugin_path);

  // The result lives as long as the registry. An error lists the names that there are.
  absl::StatusOr<const HandlerFunction*> FindPush(const std::string& name) const;
  absl::StatusOr<const HandlerFunction*> FindPull(const std::string& name) const;

 private:
  CustomHandlers handlers_;
};

}  // namespace rowfleet
