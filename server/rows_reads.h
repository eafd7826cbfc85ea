#pragma once

#include "server/copy.h"
#include "server/rows_request.h"

namespace rowfleet {

// Serves a read, a pull or a pooled pull, and gives the bytes of its rows. After an error it has
// not sent its last reply.
absl::StatusOr<size_t> ServeRead(const Tenure& tenure, const WaitLimit& limit,
                                 const Request& request, const Target& target, Replier& replier);

}  // namespace rowfleet
