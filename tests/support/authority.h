#pragma once

#include <string>
#include <vector>

#include "rowfleet/tls.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {

// A certificate authority, run with the openssl command as docs/security.md shows.
class Authority {
 public:
  Authority() { Make("ca", {}); }

  std::string ca() const { return folder_.Path("ca.pem"); }

  // `names` is a subjectAltName, and `uses` an extendedKeyUsage.
  TlsOptions Issue(const std::string& names = "IP:127.0.0.1",
                   const std::string& uses = "serverAuth,clientAuth") {
    const std::string name = Cat("leaf", issued_++);
    Make(name, {"-CA", ca(), "-CAkey", folder_.Path("ca.key"), "-addext", "subjectAltName=" + names,
                "-addext", "extendedKeyUsage=" + uses, "-addext", "basicConstraints=CA:FALSE"});
    return {ca(), folder_.Path(name + ".pem"), folder_.Path(name + ".key")};
  }

 private:
  void Make(const std::string& name, std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(),
                     {"/usr/bin/env", "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                      "ec_paramgen_curve:P-256", "-noenc", "-subj", "/CN=" + name, "-out",
                      folder_.Path(name + ".pem"), "-keyout", folder_.Path(name + ".key")});
    Program openssl(arguments);
    EXPECT_EQ(openssl.Wait(), 0) << openssl.errors();
  }

  TempDir folder_;
  int issued_ = 0;
};

inline std::vector<std::string> FlagsOf(const TlsOptions& tls, std::vector<std::string> more = {}) {
  more.insert(more.end(), {"--tls-ca=" + tls.ca, "--tls-cert=" + tls.cert, "--tls-key=" + tls.key});
  return more;
}

}  // namespace rowfleet
