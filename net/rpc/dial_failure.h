// Why a connection could not be made.
#pragma once

#include "absl/status/status.h"

namespace rowfleet {

// Rewrites gRPC's message for a failed dial, which is a line of internals. Any other status is
// returned unchanged.
absl::Status ExplainDialFailure(const absl::Status& status, bool with_tls);

// Whether the host answered that nothing listens at the port.
bool IsRefusal(const absl::Status& status);

// Whether the server accepted the connection and closed it, as it would for want of TLS or of a
// good certificate.
bool IsHangUp(const absl::Status& status);

// Whether what listens there has failed this end's check of TLS. It still counts as an outage: the
// address may have passed to another container for a moment.
bool IsDistrust(const absl::Status& status);

}  // namespace rowfleet
