// Certificates and keys, in PEM. gRPC would say of any fault in them only that a handshake failed.
#pragma once

#include <memory>
#include <string>

#include "net/security/credentials.h"

struct ssl_ctx_st;

namespace rowfleet {

// That the text has one certificate or more, or a key with no passphrase.
absl::Status CheckCertificates(const std::string& pem);
absl::Status CheckKey(const std::string& pem);

// That the certificate is the key's, and has not expired.
absl::Status CheckIdentity(const Tls& tls);

enum class CertificateUse { kServer, kClient };

// That one who trusts the authorities would take the certificate for that use.
absl::Status CheckTrusted(const Tls& tls, CertificateUse use);

// `name` is a host name or an IP address.
absl::Status CheckNames(const Tls& tls, const std::string& name);

// A new key, and a certificate for `name` that is its own authority.
absl::StatusOr<Tls> MakeSelfSigned(const std::string& name);

// OpenSSL's context for a listener that is not gRPC's.
absl::StatusOr<std::shared_ptr<ssl_ctx_st>> MakeListenerContext(const Tls& tls, bool mutual);

}  // namespace rowfleet
