// What clients and the controller agree on about sessions.
#pragma once

#include <chrono>
#include <string>

#include "base/time.h"

namespace rowfleet {

inline constexpr Duration kHeartbeatPeriod = std::chrono::seconds(1);
// How long a client may be without a session stream before it is dead.
inline constexpr Duration kReconnectGrace = std::chrono::seconds(4);
inline constexpr Duration kLongestBarrierPoll = std::chrono::seconds(10);
inline constexpr Duration kLongestStepPoll = std::chrono::seconds(1);

// Whom a barrier waits for: the caller's role, or every role of its job.
enum class BarrierScope { kRole, kAllRoles };

inline constexpr size_t kMaxJobAliases = 32;
inline constexpr int kMaxWorldSize = 1 << 20;
inline constexpr const char* kDefaultRole = "trainer";

// "default" is DGL's name for the trainers.
inline std::string CanonicalRole(const std::string& role) {
  return role.empty() || role == "default" ? kDefaultRole : role;
}

}  // namespace rowfleet
