#pragma once

#include <string>

namespace rowfleet {

// The PEM files that encrypt a fleet's links. A field that is empty comes from its variable.
// Without a `ca` there is no TLS.
struct TlsOptions {
  // ROWFLEET_TLS_CA: the authorities that sign the certificates of the other end.
  std::string ca = {};

  // ROWFLEET_TLS_CERT and ROWFLEET_TLS_KEY: this end's certificate, followed by any intermediate
  // ones, and its key. A client needs them only under mutual TLS.
  std::string cert = {};
  std::string key = {};

  // ROWFLEET_TLS_NAME: the name that every server's certificate has. Without it, each must have
  // the server's host, as the ip_config writes it.
  std::string name = {};
};

}  // namespace rowfleet
