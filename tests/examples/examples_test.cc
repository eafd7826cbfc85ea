#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

Program StartDemo(std::vector<std::string> flags) {
  flags.insert(flags.begin(), ROWFLEET_SOURCE_DIR "/scripts/demo");
  return Program(flags, {"ROWFLEET_BIN=" + Built("")});
}

TEST(Examples, TheQuickStartAddsBothValuesOfARepeatedId) {
  const TestFleet fleet;
  Program example({Built("quick_start"), fleet.ip_config()});
  EXPECT_EQ(example.Wait(), 0);
  EXPECT_EQ(example.output(), "row 7 is 11 22\nrow 900 is 3 4\n");
}

TEST(Examples, TheDemoLearnsTheCommunities) {
  if (kSanitized) GTEST_SKIP() << "the trainers' own arithmetic takes too long";
  Program demo = StartDemo({});
  ASSERT_EQ(demo.Wait(), 0) << demo.errors();
  const std::string output = demo.output();
  ASSERT_THAT(output, ::testing::ContainsRegex("epoch 50/50.*\nlink AUC 0\\.[0-9]{3}\n$"));
  EXPECT_GT(std::stod(output.substr(output.rfind(' '))), 0.9);
}

TEST(Examples, TheDemoLearnsAsMuchWhenAServerIsKilled) {
  if (kSanitized) GTEST_SKIP() << "the soak tests show the same in far less time";
  Program demo = StartDemo({"--kill-a-server"});
  ASSERT_EQ(demo.Wait(), 0) << demo.errors();
  const std::string output = demo.output();
  ASSERT_THAT(output,
              ::testing::ContainsRegex(
                  "kill -9 .*\n0 [^\n]* (backup|primary) .*are equal\nlink AUC 0\\.9..\n$"));
}

TEST(Examples, TheDemoReportsABadEdgeListOnce) {
  const TempDir folder;
  Program demo = StartDemo({"--edges", folder.Write("my edges.txt", "1 2\n3 x\n")});
  EXPECT_EQ(demo.Wait(), 1);
  EXPECT_EQ(demo.errors(),
            Cat("edge list ", Quote(folder.Path("my edges.txt")),
                ": line 2: \"x\" is not a node id, which is an integer of 0 or more\n"));
}

}  // namespace
}  // namespace rowfleet
