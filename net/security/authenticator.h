// An Authenticator decides who may call a server. The caller must present the token if there is
// one, and a certificate under mutual TLS. RpcServer and Listener consult it for each call.
//
// Threads: it does not change once a server has started, so any thread may call it.
//
// Invariant: with no token and no mutual TLS, only callers on this host are admitted, unless
// `insecure` is set.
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
  bool has_certificate = false;  // A certificate that a trusted authority has signed.
};

struct Authenticator {
  absl::Status Admit(const Caller& caller) const;

  // Whether it admits anyone who is on another host.
  bool admits_other_hosts() const { return !token.empty() || insecure || mutual_tls; }

  // Whom it admits, for the log.
  std::string Describe() const;

  std::string token = {};                    // Empty if there is none.
  bool insecure = false;                     // With no token, other hosts are admitted too.
  std::shared_ptr<const Tls> tls = nullptr;  // If set, it includes this server's certificate.
  bool mutual_tls = false;
  ThisHost this_host = {};
};

}  // namespace rowfleet
