#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "net/security/authenticator.h"

namespace rowfleet {

// Answers GET /metrics on a thread of its own, until it is destroyed. prometheus-cpp has a listener
// too, but as distributions build it, that one has no TLS.
class MetricsEndpoint {
 public:
  // `listen` has IP addresses. The endpoint uses the TLS settings of `authenticator`, and asks for
  // no token.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(const std::vector<Address>& listen,
                                                                const Authenticator& authenticator,
                                                                std::function<std::string()> page);

  virtual ~MetricsEndpoint() = default;
};

}  // namespace rowfleet
