#include "net/security/authenticator.h"

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

// Only text: nothing here is dialled.
constexpr const char* kStranger = "ipv4:203.0.113.7:5000";

TEST(Authenticator, WithNoTokenAdmitsOnlyThisHost) {
  for (const char* peer : {"ipv4:127.0.0.1:5000", "ipv6:%5B::1%5D:5000", "ipv6:[::1]:5000",
                           "ipv6:[::ffff:127.0.0.1]:5000"}) {
    EXPECT_OK(Authenticator().Admit({peer, std::nullopt})) << peer;
  }
  for (const char* peer : {kStranger, "ipv6:%5B2001:db8::1%5D:5000", "ipv4:127.example:1", ""}) {
    EXPECT_ERROR(Authenticator().Admit({peer, "any"}), kUnauthenticated, "its own host") << peer;
  }
  EXPECT_OK(Authenticator{.insecure = true}.Admit({kStranger, std::nullopt}));
}

TEST(Authenticator, WithATokenAdmitsOnlyItsBearers) {
  const Authenticator authenticator{.token = "secret", .insecure = true};
  EXPECT_OK(authenticator.Admit({kStranger, "secret"}));
  EXPECT_ERROR(authenticator.Admit({"ipv4:127.0.0.1:1", std::nullopt}), kUnauthenticated,
               "ROWFLEET_TOKEN");
  for (const char* wrong : {"", "secre", "secret2", "Secret"}) {
    EXPECT_ERROR(authenticator.Admit({"ipv4:127.0.0.1:1", wrong}), kUnauthenticated,
                 "not the fleet's");
  }
}

}  // namespace
}  // namespace rowfleet
