// Checks and makes certificates and keys, in PEM. gRPC reports any fault in them only as a failed
// handshake.
#pragma once

#include <memory>
#include <string>

#include "net/security/credentials.h"

struct ssl_ctx_st;

namespace rowfleet {

// These check that `pem` has at least one certificate, or a key with no passphrase.
absl::Status CheckCertificates(const std::string& pem);
absl::Status CheckKey(const std::string& pem);

// Checks that the certificate matches the key, and has not expired.
absl::Status CheckIdentity(const Tls& tls);

enum class CertificateUse { kServer, kClient };

// Checks that a peer who trusts `tls.authorities` would accept the certificate for `use`.
absl::Status CheckTrusted(const Tls& tls, CertificateUse use);

// Checks that the certificate is for `name`, which is a host name or an IP address.
absl::Status CheckNames(const Tls& tls, const std::string& name);

// A new key, and a certificate for `name` that is its own authority.
absl::StatusOr<Tls> MakeSelfSigned(const std::string& name);

// OpenSSL's context for a listener that is not gRPC's.
absl::StatusOr<std::shared_ptr<ssl_ctx_st>> MakeListenerContext(const Tls& tls, bool mutual);

}  // namespace rowfleet
