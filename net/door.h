#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "net/host.h"

namespace rowfleet {

// Who may call a server.
struct Door {
  // `peer` is as gRPC writes it: "ipv4:10.0.0.1:5678", or "ipv6:%5B::1%5D:5678".
  absl::Status Admit(std::string_view peer, std::optional<std::string_view> offered_token) const;

  // Whom it admits, for the log.
  const char* Describe() const {
    if (!token.empty()) return "callers with the token";
    return insecure ? "anyone (--insecure)" : "callers on this host";
  }

  std::string token;      // Empty if there is none.
  bool insecure = false;  // With no token, other hosts are admitted too.
  ThisHost this_host = {};
};

}  // namespace rowfleet
