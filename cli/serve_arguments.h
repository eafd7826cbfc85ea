#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"

namespace rowfleet {

// Turns `flags`, except the server's id, back into arguments for `rowfleet VERB`, where the verb is
// `server` or `up`. The arguments override whatever the --config says.
std::vector<std::string> ServeArguments(const char* verb, const ServeFlags& flags);

}  // namespace rowfleet
