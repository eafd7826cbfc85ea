#include "net/security/authenticator.h"

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "net/security/token.h"

namespace rowfleet {

absl::Status Authenticator::Admit(const Caller& caller) const {
  if (mutual_tls && !caller.has_certificate) {
    return Unauthenticated("the fleet has mutual TLS and the caller has no certificate;",
                           " set ROWFLEET_TLS_CERT and ROWFLEET_TLS_KEY");
  }
  if (!token.empty()) {
    if (!caller.token) {
      return Unauthenticated("the fleet has a token and the call has none; set ROWFLEET_TOKEN");
    }
    if (!TokensMatch(token, *caller.token)) return Unauthenticated("the token is not the fleet's");
  }
  if (admits_other_hosts()) return absl::OkStatus();
  const absl::StatusOr<Address> address =
      Address::Parse(absl::StrReplaceAll(std::string(caller.peer.substr(caller.peer.find(':') + 1)),
                                         {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}}));
  if (address.ok() && this_host.HasIp(address->host)) return absl::OkStatus();
  return Unauthenticated("the server has no token, so it admits only callers on its own host;",
                         " set ROWFLEET_TOKEN on both, or start it with --insecure");
}

std::string Authenticator::Describe() const {
  if (mutual_tls) return Cat("callers with a certificate", token.empty() ? "" : " and the token");
  const char* const without_token = insecure ? "anyone (--insecure)" : "callers on this host";
  return Cat(token.empty() ? without_token : "callers with the token",
             tls == nullptr ? "" : ", over TLS");
}

}  // namespace rowfleet
