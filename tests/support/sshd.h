#pragma once

#include <memory>

#include "net/host/host.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {

// A real sshd on a free port of 127.0.0.1 and 127.0.0.2, with keys of its own. It runs in a user
// namespace whose one user is its own, so it reads nobody's login scripts and needs no root.
class Sshd {
 public:
  static bool CanRun() { return Program(InNamespace({"true"})).Wait() == 0; }

  Sshd() {
    for (const char* key : {"host", "user"}) {
      EXPECT_EQ(
          Program({"/usr/bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder_.Path(key)})
              .Wait(),
          0);
    }
    const int port = port_.config.servers[0].port;
    folder_.Write("client", Cat("Port ", port, "\nUser tester\nIdentityFile ", folder_.Path("user"),
                                "\nIdentitiesOnly yes\nIdentityAgent none\nLogLevel ERROR",
                                "\nKexAlgorithms curve25519-sha256",
                                "\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"));
    folder_.Write("server", Cat("Port ", port, "\nListenAddress 127.0.0.1\nListenAddress 127.0.0.2",
                                "\nHostKey ", folder_.Path("host"), "\nAuthorizedKeysFile ",
                                folder_.Path("user.pub"), "\nStrictModes no\nPidFile none\n"));
    folder_.Write("passwd", Cat("tester:*:4242:4242::", folder_.Path(""), ":/bin/sh\n"));
    // scripts/install-deps unpacks one there.
    const std::string program =
        Must(FindProgram("sshd", "/usr/sbin:" ROWFLEET_SOURCE_DIR "/build/servers/usr/sbin"));
    process_ = std::make_unique<Program>(
        InNamespace({"sh", "-c", R"(mount --bind "$1" /etc/passwd && exec "$2" -D -e -f "$3")",
                     "sh", folder_.Path("passwd"), program, folder_.Path("server")}));
    EXPECT_TRUE(process_->AwaitOutput("listening on 127.0.0.1") &&
                process_->AwaitOutput("listening on 127.0.0.2"))
        << process_->errors();
  }

  std::string client_config() const { return folder_.Path("client"); }
  std::string log() const { return process_->errors(); }

 private:
  static std::vector<std::string> InNamespace(std::vector<std::string> command) {
    command.insert(command.begin(), {"/usr/bin/env", "unshare", "--map-user=4242",
                                     "--map-group=4242", "--keep-caps", "--mount"});
    return command;
  }

  TempDir folder_;
  const LoopbackFleet port_ = Must(LoopbackFleet::Reserve(1));
  std::unique_ptr<Program> process_;
};

}  // namespace rowfleet
