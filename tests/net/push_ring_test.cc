#include "net/shm/push_ring.h"

#include <random>

#include "net/shm/segment_exchange.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

class PushRingTest : public ::testing::Test {
 protected:
  absl::StatusOr<PushRing> Open(uint64_t name, const std::string& token = "secret") const {
    return PushRing::Open(incarnation_, name, token);
  }

  const Incarnation incarnation_{RandomId()};
  PushRings rings_;
  const std::unique_ptr<SegmentServer> server_ = Must(SegmentServer::Start(
      incarnation_, {"secret"}, [this](const SegmentId& id) { return rings_.Create(id); }));
};

TEST_F(PushRingTest, IsMappedOnceAndOnlyByWhomItWasOffered) {
  const PushRings::Offer offer(rings_);
  EXPECT_ERROR(offer.Read(0, 1), kInvalidArgument, "has not been mapped");
  EXPECT_ERROR(Open(offer.name() + 1), kPermissionDenied, "refused");
  EXPECT_ERROR(Open(offer.name(), "guess"), kPermissionDenied, "refused");
  const PushRing ring = Must(Open(offer.name()));
  EXPECT_ERROR(Open(offer.name()), kPermissionDenied, "refused");

  ring.data()[kPushRingBytes - 1] = std::byte{7};
  EXPECT_THAT(Must(offer.Read(kPushRingBytes - 1, 1)), ElementsAre(std::byte{7}));
  EXPECT_ERROR(offer.Read(kPushRingBytes - 1, 2), kInvalidArgument, "outside");
  EXPECT_ERROR(offer.Read(2, UINT64_MAX), kInvalidArgument, "outside");
  EXPECT_ERROR(offer.Read(UINT64_MAX, 2), kInvalidArgument, "outside");
}

TEST_F(PushRingTest, NeverGivesOutBytesThatAreInUse) {
  const PushRings::Offer offer(rings_);
  PushRing ring = Must(Open(offer.name()));
  std::mt19937_64 random(1);
  std::deque<std::pair<size_t, size_t>> in_use;
  for (int turn = 0; turn < 20'000; ++turn) {
    const size_t bytes = 1 + random() % (kPushRingBytes >> random() % 6);
    const std::optional<size_t> at =
        random() % 3 == 0 && !in_use.empty() ? std::nullopt : ring.Take(bytes);
    if (!at) {
      ASSERT_FALSE(in_use.empty());
      ring.FreeOldest();
      in_use.pop_front();
      continue;
    }
    ASSERT_LE(*at + bytes, kPushRingBytes);
    for (const auto& [begin, end] : in_use) ASSERT_TRUE(*at >= end || *at + bytes <= begin);
    in_use.emplace_back(*at, *at + bytes);
  }
}

}  // namespace
}  // namespace rowfleet
