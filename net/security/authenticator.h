#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "net/host/host.h"
#include "net/security/credentials.h"

namespace rowfleet {

struct Caller {
  std::string_view peer;  // As gRPC writes it: "ipv4:10.0.0.1:5678", or "ipv6:%5B::1%5D:5678".
  std::optional<std::string_view> token = {};
  bool has_certificate = false;  // One that the door's authorities have signed.
};

// Who may call a server.
struct Authenticator {
  absl::Status Admit(const Caller& caller) const;

  // Whether it admits anyone who is on another host.
  bool admits_other_hosts() const { return !token.empty() || insecure || mutual_tls; }

  // Whom it admits, for the log.
  std::string Describe() const;

  std::string token = {};                    // Empty if there is none.
  bool insecure = false;                     // With no token, other hosts are admitted too.
  std::shared_ptr<const Tls> tls = nullptr;  // If it is set, it has a certificate.
  bool mutual_tls = false;
  ThisHost this_host = {};
};

}  // namespace rowfleet
