// Why a connection could not be made.
#pragma once

#include "absl/status/status.h"

namespace rowfleet {

// gRPC's own words for a failed dial are a line of internals. Any other status stays as it is.
absl::Status ExplainDialFailure(const absl::Status& status, bool with_tls);

// Whether the host answered that nothing listens at the port.
bool IsRefusal(const absl::Status& status);

// Whether it took the connection and closed it, as it would for want of TLS or a good certificate.
bool IsHangUp(const absl::Status& status);

// Whether what listens there has failed this end's check of TLS. It still counts as an outage: the
// address may have passed to another container for a moment.
bool IsDistrust(const absl::Status& status);

}  // namespace rowfleet
