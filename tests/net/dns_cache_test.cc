#include "net/host/dns_cache.h"

#include <atomic>

#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

TEST(DnsCache, FollowsANameThatComesMovesAndGoes) {
  std::atomic<int> lookups = 0;
  DnsCache names(
      [&](const std::string& host) -> DnsCache::Ips {
        const int count = lookups++;
        if (count % 4 == 0) return NotFound("no ", host);
        if (count == 3) return Unavailable("the name server is down");
        return std::vector{Cat("10.0.0.", count)};
      },
      kPatience, kPatience);
  EXPECT_ERROR(names.Find("a").ips, kNotFound, "no a");
  EXPECT_THAT(Must(names.Find("a").ips), ElementsAre("10.0.0.1"));
  for (const bool stands_in : {false, true}) {
    const DnsCache::Answer answer = names.Find("a");
    EXPECT_THAT(Must(answer.ips), ElementsAre("10.0.0.2"));
    EXPECT_EQ(answer.is_stand_in, stands_in);
  }
  EXPECT_ERROR(names.Find("a").ips, kNotFound, "no a");
}

TEST(DnsCache, TheLastAnswerStandsInForASlowOne) {
  const auto answer = std::make_shared<Event>();
  const auto lookups = std::make_shared<std::atomic<int>>(0);
  DnsCache names(
      [=](const std::string& /*host*/) -> DnsCache::Ips {
        if ((*lookups)++ == 0) return std::vector<std::string>{"old"};
        answer->WaitUntil(After(kPatience));
        return std::vector<std::string>{"new"};
      },
      kPatience, Duration(1));
  for (int i = 0; i < 5; ++i) EXPECT_THAT(Must(names.Find("a").ips), ElementsAre("old"));
  EXPECT_TRUE(names.Find("a").is_stand_in);
  EXPECT_LE(*lookups, 2);
  answer->Set();
  EXPECT_TRUE(Eventually([&] { return Must(names.Find("a").ips)[0] == "new"; }));
}

}  // namespace
}  // namespace rowfleet
