// Reads a client's identity from the environment variables of torchrun, Open MPI or Slurm.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "rowfleet/client_options.h"
#include "rowfleet/v1/control.pb.h"

namespace rowfleet {

using Environment = std::function<std::optional<std::string>(const char*)>;

// Returns `options` with any missing job, role, rank and world size filled in from `env`.
absl::StatusOr<ClientOptions> WithLauncherIdentity(ClientOptions options, const Environment& env);

// Has no aliases unless the job's name would come from torchrun. `given` is as the caller gave it.
v1::Join::JobAliases JobAliasesOf(const ClientOptions& given, const Environment& env);

}  // namespace rowfleet
