#include "net/rpc/dial_failure.h"

#include "base/status.h"

namespace rowfleet {
namespace {

constexpr const char* kHangUp = "it hung up at once; ";
constexpr const char* kDistrust = "TLS has failed: ";

bool Mentions(const absl::Status& status, const char* words) {
  return absl::IsUnavailable(status) && MessageOf(status).find(words) != std::string::npos;
}

}  // namespace

absl::Status ExplainDialFailure(const absl::Status& status, bool with_tls) {
  const std::string message = MessageOf(status);
  if (!message.starts_with("failed to connect")) return status;
  if (Mentions(status, "certificate verify failed") || Mentions(status, "CERTIFICATE_VERIFY")) {
    return Unavailable(kDistrust, "its certificate has expired, or is not signed by an authority",
                       " in the CA file");
  }
  if (Mentions(status, "wrong version number") || Mentions(status, "WRONG_VERSION_NUMBER")) {
    return Unavailable(kDistrust, "it does not speak TLS; unset ROWFLEET_TLS_CA, or start it with",
                       " a certificate");
  }
  if (const size_t end = message.find(" is not in peer certificate"); end != std::string::npos) {
    const size_t begin = message.rfind(' ', end - 1) + 1;
    return Unavailable(kDistrust, "its certificate is not for ",
                       Quote(message.substr(begin, end - begin)),
                       "; set ROWFLEET_TLS_NAME to a name that it has");
  }
  // A server that ends, or a proxy with nothing behind it, does the same.
  if (Mentions(status, "Socket closed") || Mentions(status, "Connection reset") ||
      Mentions(status, "Broken pipe") || Mentions(status, "alert")) {
    return Unavailable(kHangUp, with_tls ? "it may not trust this end's certificate"
                                         : "if the fleet has TLS, set ROWFLEET_TLS_CA");
  }
  const size_t reason = message.rfind(": ");
  return reason == std::string::npos ? status
                                     : absl::Status(status.code(), message.substr(reason + 2));
}

bool IsRefusal(const absl::Status& status) { return Mentions(status, "Connection refused"); }

bool IsHangUp(const absl::Status& status) { return Mentions(status, kHangUp); }

bool IsDistrust(const absl::Status& status) { return Mentions(status, kDistrust); }

}  // namespace rowfleet
