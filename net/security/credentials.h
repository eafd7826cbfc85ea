// The token and certificate that a caller presents, and the authorities that it trusts.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/tls.h"

namespace rowfleet {

struct Tls {
  // Reads and checks the files, with no regard to the environment. Null if there is no `ca`.
  static absl::StatusOr<std::shared_ptr<const Tls>> Load(const TlsOptions& files);

  // What the certificate of the listener at `address` must name.
  const std::string& NameAt(const Address& address) const;

  // In PEM. `certificate` and `key` may both be empty.
  std::string authorities;
  std::string certificate;
  std::string key;

  std::string name = {};  // If set, the name that every listener's certificate has.
  std::map<std::string, std::string> aliases = {};  // The host name to expect at an "ip:port".
};

// Fills the empty fields from their environment variables.
TlsOptions WithEnvironment(TlsOptions given);

struct Credentials {
  // What is not given comes from the environment.
  static absl::StatusOr<Credentials> Resolve(const std::optional<std::string>& token,
                                             const TlsOptions& tls);

  std::string token = {};                    // Empty if there is none.
  std::shared_ptr<const Tls> tls = nullptr;  // Null for plain TCP.
};

}  // namespace rowfleet
