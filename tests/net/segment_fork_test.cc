#include <fcntl.h>

#include <array>
#include <filesystem>

#include "net/shm/segment.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

int OpenShards(pid_t pid) {
  int count = 0;
  for (const auto& fd : std::filesystem::directory_iterator(Cat("/proc/", pid, "/fd"))) {
    std::error_code closed;
    count += read_symlink(fd, closed).string().starts_with("/memfd:rowfleet") ? 1 : 0;
  }
  return count;
}

TEST(AForkedChild, HoldsNoShardOfAClientOrOfAnEmbeddedServer) {
  const EmbeddedFleet fleet([](ServerOptions& /*options*/) {});
  const Client client = fleet.Connect();
  const Table table = Must(client.CreateTable({.name = "t", .shape = {4}}));
  ASSERT_OK(table.Push(Iota(4), Floats{1, 2, 3, 4}));
  ASSERT_TRUE(Eventually([&] { return table.Pull<float>(Iota(4)).ok() && MappedShards() == 4; }));
  ASSERT_EQ(OpenShards(getpid()), 2);

  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), 0);
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  const Subprocess child =
      Must(Subprocess::Fork([&] { return write(writer.get(), "x", 1) == 1 ? pause() : 1; }));
  char byte = 0;
  ASSERT_TRUE(Eventually([&] { return read(reader.get(), &byte, 1) == 1; }));
  EXPECT_EQ(MappedShards(child.pid()), 0);
  EXPECT_EQ(OpenShards(child.pid()), 0);
  EXPECT_THAT(Must(table.Pull<float>(Iota(4))), ElementsAre(1, 2, 3, 4));
}

TEST(AForkedChild, FindsASegmentStaleAndCannotHarmItsParents) {
  std::shared_ptr<Segment> segment = Must(Segment::Create({}, 100));
  segment->data()[0] = std::byte{7};
  segment->Renew(LeaseTime() + Segment::kLease);
  Subprocess child = Must(Subprocess::Fork([&] {
    const bool is_stale = !segment->IsCurrent() && segment->data()[0] == std::byte{0};
    segment->Retire();
    return is_stale ? 0 : 1;
  }));
  const std::optional<Subprocess::Exit> exit = child.WaitUntil(After(kPatience));
  EXPECT_TRUE(exit && exit->code == 0 && exit->signal == 0);
  EXPECT_EQ(segment->data()[0], std::byte{7});
  EXPECT_TRUE(Eventually(
      [&] { return segment->Renew(LeaseTime() + Segment::kLease), segment->IsCurrent(); }));
}

}  // namespace
}  // namespace rowfleet
