#include "base/thread.h"

#include <atomic>

#include "base/periodic.h"
#include "base/thread_pool.h"
#include "base/worker.h"
#include "net/host/dns_cache.h"
#include "net/host/host.h"
#include "net/rpc/typed_call.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

TEST(AnException, EndsNeitherAWorkerNorAPeriodic) {
  Event handled;
  Worker<bool> worker([&](bool throws) {
    if (throws) throw std::bad_alloc();
    handled.Set();
  });
  worker.Push(true);
  worker.Push(false);
  EXPECT_TRUE(handled.WaitUntil(After(kPatience)));

  std::atomic<int> steps = 0;
  const Periodic periodic([&] {
    if (++steps == 1) throw std::runtime_error("once");
    return kLongestWait;
  });
  EXPECT_TRUE(Eventually([&] { return steps == 2; }));
}

TEST(AnException, OfAPoolsTaskReachesTheCallerAfterTheOtherTasks) {
  ThreadPool pool(3);
  std::atomic<int> started = 0;
  const auto run = [&] {
    pool.Run(50, [&](int /*task*/) {
      ++started;
      throw std::bad_alloc();
    });
    return absl::OkStatus();
  };
  EXPECT_ERROR(CatchExceptions(run), kResourceExhausted, "out of memory");
  EXPECT_EQ(started, 50);
}

TEST(AnException, OfALookupIsAnOutage) {
  DnsCache names([](const std::string& /*host*/) -> DnsCache::Ips { throw std::bad_alloc(); },
                 kPatience, kPatience);
  for (int i = 0; i < 2; ++i) EXPECT_ERROR(names.Find("a").ips, kUnavailable, "out of memory");
}

TEST(AnException, OfAHandlerIsItsCallsStatus) {
  const LoopbackFleet ports = Must(LoopbackFleet::Reserve(1));
  Routes routes;
  routes[methods::kDescribe.path] = Route::Blocking(
      [](ServerStream& /*stream*/) -> absl::Status { throw std::out_of_range("too far"); });
  routes[methods::kRead.path] = Route::Blocking([](ServerStream& /*stream*/) -> absl::Status {
    throw std::system_error(std::make_error_code(std::errc::resource_unavailable_try_again));
  });
  const auto server = Must(RpcServer::Start({ports.config.servers, {}, kPatience}, routes));
  Poller poller;
  Channel channel(poller, ports.config.servers[0], {});
  EXPECT_ERROR(Invoke(channel, methods::kDescribe, {v1::Greeting()}, {After(kPatience)}), kInternal,
               "too far");
  EXPECT_ERROR(Invoke(channel, methods::kRead, {v1::ReadingsRequest()}, {After(kPatience)}),
               kResourceExhausted, "cannot start a thread");
}

}  // namespace
}  // namespace rowfleet
