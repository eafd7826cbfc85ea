#pragma once

#include "server/copy.h"
#include "server/rows_request.h"

namespace rowfleet {

// Serves a read, a pull or a pooled pull. After an error it has not sent its last reply.
absl::Status ServeRead(const Tenure& tenure, const WaitLimit& limit, const Request& request,
                       const Target& target, Replier& replier);

}  // namespace rowfleet
