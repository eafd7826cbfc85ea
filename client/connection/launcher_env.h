#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "rowfleet/client_options.h"

namespace rowfleet {

using Environment = std::function<std::optional<std::string>(const char*)>;

// `options`, with the job, role, rank and world size that it leaves out taken from the launcher.
absl::StatusOr<ClientOptions> WithLauncherIdentity(ClientOptions options, const Environment& env);

}  // namespace rowfleet
