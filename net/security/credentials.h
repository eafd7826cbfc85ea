// What a caller shows, and whom it trusts.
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

  // In PEM. The last two may both be empty.
  std::string authorities;
  std::string certificate;
  std::string key;

  std::string name = {};                            // Of all listeners, unless it is empty.
  std::map<std::string, std::string> aliases = {};  // The hosts behind some "ip:port".
};

// Fills the empty fields from their variables.
TlsOptions WithEnvironment(TlsOptions given);

struct Credentials {
  // What is not given comes from the environment.
  static absl::StatusOr<Credentials> Resolve(const std::optional<std::string>& token,
                                             const TlsOptions& tls);

  std::string token = {};                    // Empty if there is none.
  std::shared_ptr<const Tls> tls = nullptr;  // Null for plain TCP.
};

}  // namespace rowfleet
