// The protocol's messages as the frames of a Replication.Link stream. No parcel is copied.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "net/rpc/rpc_server.h"
#include "server/replication/protocol/messages.h"

namespace rowfleet {

inline constexpr const char* kLinkPath = "/rowfleet.v1.Replication/Link";

// What only the servers of one generation know.
struct GenerationKey {
  friend bool operator==(const GenerationKey&, const GenerationKey&) = default;

  Generation generation = Generation::kNone;
  uint64_t key = 0;
};

// Its payloads are parcels.
std::vector<OutFrame> EncodeMessage(const GenerationKey& generation_key,
                                    const replication::Message& message);

// Waits for a message's first frame, and then asks `expected` for the seal. Nothing once the stream
// has ended. A message with another seal is an error.
absl::StatusOr<std::optional<replication::Message>> ReadMessage(
    ServerStream& stream, const std::function<GenerationKey()>& expected);

}  // namespace rowfleet
