// Measures the delay and bandwidth of a link: both the sending and the receiving end.
#pragma once

#include "net/rpc/typed_call.h"
#include "net/security/credentials.h"
#include "rowfleet/v1/probe.pb.h"

namespace rowfleet {

inline constexpr Method<v1::MeasureRequest, v1::Measurement> kMeasure{"/rowfleet.v1.Probe/Measure"};
inline constexpr const char* kDrainPath = "/rowfleet.v1.Probe/Drain";

inline constexpr Duration kLongestProbe = std::chrono::minutes(1);

// For a measurement that sends for `span`.
inline Duration ProbeTimeout(Duration span) { return 3 * span + std::chrono::seconds(30); }

absl::StatusOr<v1::Measurement> MeasureLink(const Address& server, const Credentials& credentials,
                                            Duration span, const WaitLimit& limit);

absl::Status ServeDrain(ServerStream& stream);

}  // namespace rowfleet
