#include "base/worker.h"

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

TEST(Worker, HandlesItemsInOrderAndCountsTheOneInHand) {
  Event started;
  Event released;
  std::vector<int> handled;
  Worker<int> worker([&](int item) {
    started.Set();
    released.WaitUntil(After(kLongestWait));
    handled.push_back(item);
  });
  worker.Push(1);
  ASSERT_TRUE(started.WaitUntil(After(kLongestWait)));
  worker.Push(2);
  worker.Clear();
  EXPECT_FALSE(worker.IsIdle());
  worker.Push(3);
  worker.Edit([](std::deque<int>& waiting) { waiting.push_back(waiting.back() + 1); });
  released.Set();
  worker.AwaitFewerThan(1);
  EXPECT_TRUE(worker.IsIdle());
  EXPECT_THAT(handled, ElementsAre(1, 3, 4));
}

}  // namespace
}  // namespace rowfleet
