#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"

namespace rowfleet {

// The arguments that give `rowfleet VERB`, which is `server` or `up`, the same flags but for the
// server's id. They override whatever the --config says.
std::vector<std::string> ServeArguments(const char* verb, const ServeFlags& flags);

}  // namespace rowfleet
