// Encodes the protocol's messages as frames of a Replication.Link stream, and decodes them, without
// copying any log payload.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "net/rpc/rpc_server.h"
#include "server/replication/protocol/messages.h"

namespace rowfleet {

inline constexpr const char* kLinkPath = "/rowfleet.v1.Replication/Link";

// A secret that only the servers of one generation know. Every replication message carries it.
struct GenerationKey {
  friend bool operator==(const GenerationKey&, const GenerationKey&) = default;

  Generation generation = Generation::kNone;
  uint64_t key = 0;
};

// Every payload in `message` must be a LogPayload.
std::vector<OutFrame> EncodeMessage(const GenerationKey& generation_key,
                                    const replication::Message& message);

// A message with another key than `expected` is an error. Returns nullopt once the stream has
// ended.
absl::StatusOr<std::optional<replication::Message>> ReadMessage(ServerStream& stream,
                                                                const GenerationKey& expected);

}  // namespace rowfleet
