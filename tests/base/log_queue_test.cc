#include "base/log_queue.h"

#include <fcntl.h>

#include <array>
#include <csignal>

#include "absl/strings/str_split.h"
#include "base/log.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// A pipe that is full of empty lines, so that a write to it waits.
class FullPipe {
 public:
  FullPipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), 0);
    reader_ = UniqueFd(ends[0]);
    writer_ = UniqueFd(ends[1]);
    const std::string block(4096, '\n');
    while (write(writer(), block.data(), block.size()) > 0) {
    }
    fcntl(writer(), F_SETFL, 0);
  }

  int writer() const { return writer_.get(); }

  // Reads what is there, and returns all the lines so far that are not empty.
  std::vector<std::string> Read() {
    std::array<char, 4096> block{};
    for (ssize_t got = 0; (got = read(reader_.get(), block.data(), block.size())) > 0;) {
      text_.append(block.data(), got);
    }
    return absl::StrSplit(text_, '\n', absl::SkipEmpty());
  }

 private:
  UniqueFd reader_;
  UniqueFd writer_;
  std::string text_;
};

TEST(LogQueue, KeepsWhatFitsWhileNobodyReadsAndCountsTheRest) {
  for (const bool has_thread : {true, false}) {
    FullPipe pipe;
    LogQueue queue({pipe.writer(), 21, [](uint64_t dropped) { return Cat(dropped, " dropped\n"); },
                    has_thread});
    for (int i = 0; i < 1000; ++i) queue.Add(Cat("line ", i, "\n"));
    EXPECT_TRUE(Eventually([&] { return pipe.Read(), queue.Flush(), pipe.Read().size() == 4; }));
    queue.Add("later\n");
    EXPECT_TRUE(Eventually([&] { return pipe.Read().size() == 5; }));
    EXPECT_THAT(pipe.Read(), ElementsAre("line 0", "line 1", "line 2", "997 dropped", "later"));
  }
}

TEST(Log, AForkedChildWritesItsOwnLines) {
  LogInfo("the parent has logged");
  FullPipe pipe;
  pipe.Read();
  Subprocess child = Must(Subprocess::Fork([&] {
    dup2(pipe.writer(), STDERR_FILENO);
    LogWarning("the child's last line");
    return 0;
  }));
  ASSERT_TRUE(child.WaitUntil(After(kPatience)));
  EXPECT_THAT(pipe.Read(), ElementsAre(HasSubstr("warning: the child's last line")));
}

TEST(Log, AServerWhoseLogNobodyReadsServesAndStops) {
  const TestFleet fleet({.partitions = 1, .start = false});
  const FullPipe pipe;
  Subprocess server =
      Must(Subprocess::Start({.arguments = {Built("rowfleet"), "server", "--ip-config",
                                            fleet.ip_config(), "--server-id=0"},
                              .errors = pipe.writer()}));
  EXPECT_OK(fleet.Connect().CreateTable({.name = "t", .shape = {1}}));
  server.Signal(SIGTERM);
  const std::optional<Subprocess::Exit> exit = server.WaitUntil(After(kPatience));
  EXPECT_TRUE(exit && exit->code == 0 && exit->signal == 0);
}

}  // namespace
}  // namespace rowfleet
