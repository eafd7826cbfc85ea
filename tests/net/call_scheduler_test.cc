#include "net/rpc/call_scheduler.h"

#include <atomic>

#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

class CallSchedulerTest : public ::testing::Test {
 protected:
  CallSchedulerTest() { EXPECT_OK(scheduler_.Start()); }

  // Submits tasks that hold their threads until the test's end, or until Release().
  void Hold(WorkKind kind, int tasks, bool says_so) {
    for (int i = 0; i < tasks; ++i) {
      scheduler_.Submit(kind, [this, says_so] {
        if (says_so) scheduler_.WillWait();
        ++begun_;
        released_.WaitUntil(After(kPatience));
        ++ended_;
      });
    }
  }

  bool Runs(WorkKind kind) {
    const auto ran = std::make_shared<Event>();
    scheduler_.Submit(kind, [ran] { ran->Set(); });
    return ran->WaitUntil(After(kPatience));
  }

  bool Release(int tasks) {
    released_.Set();
    return Eventually([&] { return ended_ == tasks; });
  }

  Event released_;
  std::atomic<int> begun_ = 0;
  std::atomic<int> ended_ = 0;
  std::atomic<int> polls_ = 0;
  std::atomic<bool> has_room_ = true;
  Mutex mutex_;
  CondVar interrupted_;
  CallScheduler scheduler_{
      2,
      {[this](Time deadline) {
         ++polls_;
         MutexLock lock(mutex_);
         interrupted_.WaitUntil(mutex_, deadline);
       },
       [this] { interrupted_.NotifyOne(); }, [this] { return has_room_.load(); }}};
};

TEST_F(CallSchedulerTest, SmallWorkDoesNotQueueBehindBulk) {
  Hold(WorkKind::kBulk, 5000, /*says_so=*/false);
  EXPECT_TRUE(Runs(WorkKind::kShort));
  EXPECT_TRUE(Runs(WorkKind::kBulkWrite));
  EXPECT_LT(begun_, 5000);
  EXPECT_TRUE(Release(5000));
}

TEST_F(CallSchedulerTest, WhatIsStuckHoldsUpOnlyItself) {
  Hold(WorkKind::kBulk, 20, /*says_so=*/true);
  Hold(WorkKind::kBulk, 4, /*says_so=*/false);
  EXPECT_TRUE(Runs(WorkKind::kBulk));
  EXPECT_TRUE(Release(24));
}

TEST_F(CallSchedulerTest, WithNoRoomForThreadsItStillPollsAndRunsShortTasks) {
  has_room_ = false;
  Hold(WorkKind::kBulk, 20, /*says_so=*/true);
  ASSERT_TRUE(Eventually([&] { return begun_ == 2; }));
  EXPECT_TRUE(Eventually([&, before = polls_.load()] { return polls_ > before + 1; }));
  EXPECT_EQ(begun_, 2);
  EXPECT_TRUE(Runs(WorkKind::kShort));
  EXPECT_TRUE(Runs(WorkKind::kReplication));
  EXPECT_TRUE(Release(20));
}

}  // namespace
}  // namespace rowfleet
