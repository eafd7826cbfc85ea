#include <sys/syscall.h>
#include <csignal>

#include "absl/strings/str_replace.h"
#include "collective/protocol.h"
#include "net/rpc/typed_call.h"
#include "net/security/certificates.h"
#include "net/services/health.h"
#include "net/shm/segment_exchange.h"
#include "net/wire/rows_codec.h"
#include "server/replication/transport/message_codec.h"
#include "server/replication/view_store/view_codec.h"
#include "tests/collective/team.h"
#include "tests/support/authority.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/etcd.h"
#include "tests/support/files.h"
#include "tests/support/scrape.h"

namespace rowfleet {
namespace {

// How a call with one empty message ends. A reply fails the test.
absl::Status Knock(const Address& address, const Credentials& credentials, const char* path) {
  Poller poller;
  Channel channel(poller, address, credentials);
  Call call(channel, path);
  bool asked = false;
  for (const Time end = After(kPatience); !call.outcome() && Clock::now() < end;
       poller.Poll(After(Duration(20)))) {
    if (call.writable() && !std::exchange(asked, true)) call.Write({});
    if (call.TakeReply()) return absl::OkStatus();
  }
  return call.outcome().value_or(absl::OkStatus());
}

class Encrypted : public ::testing::Test {
 protected:
  struct Stranger {
    Credentials credentials;
    std::string told;
  };

  static Credentials As(const std::string& token, const TlsOptions& tls) {
    return Must(Credentials::Resolve(token, tls));
  }

  // To a fleet with a token and mutual TLS.
  std::vector<Stranger> Strangers(const TlsOptions& trusting = {}) {
    const auto trust = [&](TlsOptions tls) {
      tls.ca = trusting.ca.empty() ? ours_.ca() : trusting.ca;
      tls.name = trusting.name;
      return tls;
    };
    return {{As("", trust(member_)), "the call has none"},
            {As("guess", trust(member_)), "not the fleet's"},
            {As("secret", trust({})), "has no certificate"},
            {As("secret", trust(theirs_.Issue())), "may not trust this end's certificate"},
            {As("secret", {}), "set ROWFLEET_TLS_CA"}};
  }

  absl::Status StartAlone(const TlsOptions& tls, bool mutual = false) const {
    const LoopbackFleet ports = Must(LoopbackFleet::Reserve(1));
    return Server::Start({.fleet = ports.config, .tls = tls, .mutual_tls = mutual}).status();
  }

  TempDir folder_;
  Authority ours_;
  Authority theirs_;
  const TlsOptions member_ = ours_.Issue();
  const std::vector<std::string> authenticator_ =
      FlagsOf(member_, {"--mutual-tls", "--token-file=" + folder_.Write("token", "secret")});
};

TEST_F(Encrypted, AFleetFailsOverAndNoListenerGivesAStrangerAnything) {
  TestFleet fleet({.partitions = 1, .copies = 2, .security_flags = authenticator_});
  ASSERT_TRUE(AwaitWhole(fleet.config(), As("secret", member_)));
  const Client client = fleet.Connect({.token = "secret", .tls = member_});
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {1}, .push_handler = {"add"}}));
  ASSERT_OK(table.Push(Iota(1), Floats{1}));
  EXPECT_TRUE(Eventually([&] { return table.Pull<float>(Iota(1)).ok() && MappedShards() == 1; }));

  for (const auto& [credentials, told] : Strangers()) {
    const auto expect_refused = [&, &words = told](const absl::Status& status) {
      EXPECT_THAT(MessageOf(status), HasSubstr(words));
    };
    for (const Address& server : fleet.config().servers) {
      for (const char* path :
           {methods::kDescribe.path, kExchangePath, kLinkPath, methods::kRead.path,
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"}) {
        expect_refused(Knock(server, credentials, path));
      }
    }
    expect_refused(
        Knock(DefaultCoordinator(fleet.config()), credentials, methods::kAccessView.path));
  }

  fleet.Kill(0);
  ASSERT_OK(table.Push(Iota(1), Floats{1}));
  fleet.Start(0);
  ASSERT_TRUE(AwaitWhole(fleet.config(), As("secret", member_)));
  EXPECT_THAT(Must(table.Pull<float>(Iota(1))), ElementsAre(2));
}

TEST_F(Encrypted, MemoryIsSharedOnlyWithTheServersOwnUser) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes root to be another user";
  const TestFleet fleet({.partitions = 1, .security_flags = FlagsOf(member_, {"--mutual-tls"})});
  ASSERT_OK(fleet.Connect({.tls = member_}).CreateTable({.name = "t", .shape = {1}}));
  const v1::ServerInfo info = Must(Describe(fleet.config(), 0, As("", member_)));
  const SegmentId id{Generation{info.generation()}, Incarnation{info.incarnation()}, TableId{1}};
  EXPECT_OK(FetchSegment(id, sizeof(float), ""));
  std::thread([&] {
    ASSERT_EQ(syscall(SYS_setresuid, -1, 65534, -1), 0);  // Unlike libc's, for this thread alone.
    EXPECT_FALSE(FetchSegment(id, sizeof(float), "").ok());
  }).join();
}

TEST_F(Encrypted, AServerThatLacksMutualTlsDoesNotJoinThoseThatHaveIt) {
  EmbeddedFleet fleet([&](ServerOptions& options) {
    options.tls = member_;
    options.mutual_tls = options.server_id == 0;
  });
  EXPECT_ERROR(fleet.server(1).Wait(), kFailedPrecondition, "--mutual-tls");
}

TEST_F(Encrypted, AClientTellsAtOnceWhyItDoesNotTrustAServer) {
  const TestFleet fleet({.partitions = 1, .security_flags = FlagsOf(member_)});
  const auto connect = [&](const TlsOptions& tls) {
    return Client::Connect(fleet.config(), {.connect_timeout = 10 * kPatience, .tls = tls});
  };
  EXPECT_ERROR(connect({theirs_.ca()}), kUnauthenticated, "not signed by an authority");
  EXPECT_ERROR(connect({.ca = ours_.ca(), .name = "other"}), kUnauthenticated, "not for \"other\"");
  EXPECT_OK(connect({ours_.ca()}));

  const TestFleet plain({.partitions = 1});
  EXPECT_ERROR(Client::Connect(plain.config(), {.tls = {ours_.ca()}}), kUnauthenticated,
               "does not speak TLS");
}

TEST_F(Encrypted, OneNameMayStandForEveryHost) {
  TlsOptions named = ours_.Issue("DNS:fleet");
  EXPECT_ERROR(StartAlone(named), kInvalidArgument, "not for \"127.0.0.1\"");
  named.name = "fleet";
  const EmbeddedFleet fleet([&](ServerOptions& options) { options.tls = named; });
  EXPECT_OK(fleet.Connect({.tls = {.ca = named.ca, .name = "fleet"}}).ListTables());
}

TEST_F(Encrypted, GroupsTalkOnlyAmongThemselves) {
  const TestFleet fleet({.partitions = 1, .security_flags = authenticator_});
  const UniqueFd reserved = Must(BindTcp({"127.0.0.1", 0}));
  const Address hub{"127.0.0.1", PortOf(reserved)};
  const Team team(fleet.config(), {{.node = {.bind = hub.ToString()}}, {}, {}},
                  {.token = "secret", .same_host = false, .tls = member_});
  // A stranger need not check whom it talks to.
  Program look({"/usr/bin/env", "openssl", "s_client", "-alpn", "h2", "-connect", hub.ToString()});
  ASSERT_TRUE(look.AwaitOutput("END CERTIFICATE")) << look.errors();
  for (const auto& [credentials, told] :
       Strangers({.ca = folder_.Write("hub.pem", look.output()), .name = "member"})) {
    EXPECT_THAT(MessageOf(Knock(hub, credentials, collective::kTalkPath)), HasSubstr(told));
  }
  team.Run([](const Group& group, int /*node*/) {
    for (const Strategy strategy : kEveryStrategy) ExpectCount(group, 100'000, strategy);
  });
  Team(fleet.config(), Nodes(2), {.token = "secret", .tls = member_}, "sharing memory")
      .Run([](const Group& group, int /*node*/) { ExpectCount(group, 100'000); });
}

TEST_F(Encrypted, EtcdMayHaveAnAuthorityOfItsOwn) {
  const TlsOptions other = theirs_.Issue();
  const TestEtcd etcd(1, other);
  const TestFleet fleet(
      {.partitions = 1,
       .flags = {"--etcd-ca=" + other.ca, "--etcd-cert=" + other.cert, "--etcd-key=" + other.key},
       .copies = 2,
       .coordinator = etcd.address(),
       .security_flags = authenticator_});
  EXPECT_TRUE(AwaitWhole(fleet.config(), As("secret", member_)));
}

TEST_F(Encrypted, UpGivesItsFilesToTheCoordinatorThatItStarts) {
  const std::string ip_config = folder_.Path("ip_config.txt");
  Program up(FlagsOf(member_, {Built("rowfleet"), "up", "--partitions=1", "--copies=2",
                               "--ip-config", ip_config, "--mutual-tls"}),
             {"XDG_STATE_HOME=" + folder_.Path("state")});
  EXPECT_OK(RunForJson(FlagsOf(member_, {"status", "--wait=60", "--ip-config", ip_config})));
  const FleetConfig fleet = Must(Must(FleetConfig::Load(ip_config)).WithCopies(2));
  EXPECT_ERROR(
      Knock(DefaultCoordinator(fleet), As("secret", {ours_.ca()}), methods::kAccessView.path),
      kUnauthenticated, "has no certificate");
  up.Signal(SIGTERM);
  EXPECT_EQ(up.Wait(), 0);
}

TEST_F(Encrypted, MetricsNeedACertificateAndAHealthCheckDoesNot) {
  const UniqueFd reserved = Must(BindTcp({"127.0.0.1", 0}));
  const TestFleet fleet({.partitions = 1,
                         .flags = {Cat("--metrics-port=", PortOf(reserved))},
                         .security_flags = authenticator_});
  const std::string at = Cat("://127.0.0.1:", PortOf(reserved));
  const auto scrape_as = [&](const TlsOptions& tls) {
    return Scrape("https" + at, {"--cacert", ours_.ca(), "--cert", tls.cert, "--key", tls.key});
  };
  EXPECT_FALSE(Scrape("http" + at).ok());
  EXPECT_FALSE(Scrape("https" + at, {"--cacert", ours_.ca()}).ok());
  EXPECT_FALSE(scrape_as(theirs_.Issue()).ok());
  EXPECT_FALSE(Must(scrape_as(member_)).empty());
  EXPECT_OK(
      CheckHealth(fleet.config().servers[0], As("", {ours_.ca()}), kAliveCheck, After(kPatience)));
}

TEST_F(Encrypted, AServerNamesWhatIsWrongWithItsFiles) {
  const std::string pem = Must(ReadFile(member_.cert));
  const auto with_cert = [&](const std::string& bytes) {
    return StartAlone({ours_.ca(), folder_.Write("cert", bytes), member_.key});
  };
  EXPECT_OK(with_cert("\xef\xbb\xbf" + absl::StrReplaceAll(pem, {{"\n", "\r\n"}})));
  EXPECT_ERROR(with_cert(""), kInvalidArgument, "no certificate in PEM");
  EXPECT_ERROR(with_cert(pem.substr(0, 200)), kInvalidArgument, "damaged");
  EXPECT_ERROR(with_cert(Must(ReadFile(ours_.Issue().cert))), kInvalidArgument,
               "not the certificate of the key");
  EXPECT_ERROR(StartAlone({ours_.ca(), member_.cert, member_.cert}), kInvalidArgument,
               "no whole key");
  EXPECT_ERROR(StartAlone({ours_.ca(), member_.cert, folder_.Path("gone")}), kNotFound,
               "the TLS key");
  EXPECT_ERROR(StartAlone({theirs_.ca(), member_.cert, member_.key}), kInvalidArgument,
               "not good for a server");
  EXPECT_ERROR(StartAlone(ours_.Issue("IP:127.0.0.1", "serverAuth"), true), kInvalidArgument,
               "not good for a client");
  EXPECT_ERROR(StartAlone({"", member_.cert, member_.key}), kInvalidArgument, "needs a CA file");
  EXPECT_ERROR(StartAlone({ours_.ca()}), kInvalidArgument, "--tls-cert");
  EXPECT_ERROR(StartAlone({}, true), kInvalidArgument, "--tls-ca");

  const std::string locked = folder_.Path("locked");
  ASSERT_EQ(Program({"/usr/bin/env", "openssl", "pkey", "-aes128", "-passout", "pass:word", "-in",
                     member_.key, "-out", locked})
                .Wait(),
            0);
  EXPECT_ERROR(StartAlone({ours_.ca(), member_.cert, locked}), kInvalidArgument, "passphrase");
}

// gRPC's threads may be using it then. Handlers run in reverse, so this one follows OpenSSL's own.
TEST(OpenSslDeathTest, StillWorksAsTheProcessExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto use_and_exit = [] {
    std::atexit([] { std::_Exit(MakeSelfSigned("late").ok() ? 0 : 1); });
    Must(MakeSelfSigned("early"));
    std::exit(2);
  };
  EXPECT_EXIT(use_and_exit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace rowfleet
