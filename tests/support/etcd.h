#pragma once

#include <memory>
#include <string>
#include <vector>

#include "net/host/host.h"
#include "rowfleet/tls.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {

// A real etcd cluster on free loopback ports.
class TestEtcd {
 public:
  // With `tls`, its clients need a certificate too.
  explicit TestEtcd(int members, const TlsOptions& tls = {})
      : ports_(Must(LoopbackFleet::Reserve(2 * members))) {
    const auto url = [&](int port) {
      const bool is_secure = port < members && !tls.ca.empty();
      return (is_secure ? "https://" : "http://") + ports_.config.servers[port].ToString();
    };
    // scripts/install-deps unpacks one there.
    const std::string path =
        Cat("PATH=", GetEnv("PATH").value_or(""), ":" ROWFLEET_SOURCE_DIR "/build/servers/usr/bin");
    std::string cluster;
    for (int i = 0; i < members; ++i) {
      cluster += Cat(i > 0 ? "," : "", "m", i, "=", url(members + i));
      address_ += Cat(i > 0 ? "," : "", ports_.config.servers[i].ToString());
    }
    for (int i = 0; i < members; ++i) {
      members_.push_back(std::make_unique<Program>(std::vector<std::string>{
          "/usr/bin/env", path, "etcd", Cat("--name=m", i), "--data-dir=" + folder_.Path(Cat(i)),
          "--listen-client-urls=" + url(i), "--advertise-client-urls=" + url(i),
          "--listen-peer-urls=" + url(members + i),
          "--initial-advertise-peer-urls=" + url(members + i), "--initial-cluster=" + cluster,
          "--trusted-ca-file=" + tls.ca, "--cert-file=" + tls.cert, "--key-file=" + tls.key}));
    }
    for (const auto& member : members_) {
      EXPECT_TRUE(member->AwaitOutput("ready to serve client requests")) << member->errors();
    }
  }

  // For --coordinator.
  const std::string& address() const { return address_; }
  void Kill(int member) { members_[member].reset(); }

 private:
  TempDir folder_;
  LoopbackFleet ports_;
  std::string address_ = "etcd://";
  std::vector<std::unique_ptr<Program>> members_;
};

}  // namespace rowfleet
