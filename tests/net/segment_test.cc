#include <sys/mman.h>

#include "net/shm/segment_exchange.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

class SegmentTest : public ::testing::Test {
 protected:
  static constexpr size_t kBytes = (2 << 20) + 100;

  const SegmentId id_{Generation{1}, Incarnation{RandomId()}, TableId{1}};
  const std::shared_ptr<Segment> segment_ = Must(Segment::Create(id_, kBytes));
  const std::unique_ptr<SegmentServer> server_ = Must(
      SegmentServer::Start(id_.server, {"secret"}, [this](const SegmentId&) { return segment_; }));
};

TEST_F(SegmentTest, AViewSeesTheRowsAndCannotWriteThem) {
  ASSERT_OK(segment_->Populate(0, kBytes));
  const auto view = Must(FetchSegment(id_, kBytes, "secret"));
  segment_->data()[kBytes - 1] = std::byte{7};
  EXPECT_EQ(view->data()[kBytes - 1], std::byte{7});
  EXPECT_NE(mprotect(view->data(), 4096, PROT_READ | PROT_WRITE), 0);
}

TEST_F(SegmentTest, IsHandedOnlyToABearerOfTheToken) {
  EXPECT_ERROR(FetchSegment(id_, kBytes, ""), kPermissionDenied, "refused");
  EXPECT_ERROR(FetchSegment(id_, kBytes, "secret2"), kPermissionDenied, "refused");
}

TEST_F(SegmentTest, IsNotTakenForAnotherTable) {
  EXPECT_ERROR(FetchSegment({id_.generation, id_.server, TableId{2}}, kBytes, "secret"),
               kFailedPrecondition, "another table");
  EXPECT_ERROR(FetchSegment(id_, 2 * kBytes, "secret"), kFailedPrecondition, "bytes");
}

TEST_F(SegmentTest, IsCurrentOnlyWhileItIsRenewedAndNotRetired) {
  const auto view = Must(FetchSegment(id_, kBytes, "secret"));
  EXPECT_TRUE(Eventually(
      [&] { return segment_->Renew(LeaseTime() + Segment::kLease), view->IsCurrent(); }));
  EXPECT_TRUE(Eventually([&] { return !view->IsCurrent(); }));
  segment_->Retire();
  segment_->Renew(LeaseTime() + Segment::kLease);
  EXPECT_FALSE(view->IsCurrent());
}

}  // namespace
}  // namespace rowfleet
