// Linux 4.18, which many clusters have, lacks two calls that newer kernels are asked for first.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/subprocess.h"
#include "base/text_file.h"
#include "net/shm/segment_exchange.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {
namespace {

// Runs `test` on a thread for which, as for all that it starts, those calls fail as they do there.
void OnAnOldKernel(const std::function<void()>& test) {
  constexpr uint32_t kCloseRangeCall = 436;
  constexpr uint32_t kFutureWriteSeal = 0x10;
  auto filter = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kCloseRangeCall, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 5),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_ADD_SEALS, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, kFutureWriteSeal, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog program{filter.size(), filter.data()};
  std::thread([&] {
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    test();
  }).join();
}

TEST(OldKernel, ClientsStillMapATableAndCannotWriteIt) {
  OnAnOldKernel([] {
    const SegmentId id{Generation{1}, Incarnation{RandomId()}, TableId{1}};
    const std::shared_ptr<Segment> segment = Must(Segment::Create(id, 100));
    const auto server =
        Must(SegmentServer::Start(id.server, {}, [&](const SegmentId&) { return segment; }));
    for (const std::byte value : {std::byte{7}, std::byte{8}}) {
      const auto view = FetchSegment(id, 100, "");
      ASSERT_OK(view);
      *segment->data() = value;
      EXPECT_EQ(*(*view)->data(), value);
      EXPECT_NE(mprotect((*view)->data(), 4096, PROT_READ | PROT_WRITE), 0);
    }
    struct stat file = {};
    ASSERT_EQ(fstat(Must(segment->Share()), &file), 0);
    EXPECT_EQ(file.st_mode & ACCESSPERMS, 0U);
  });
}

TEST(OldKernel, ADetachedProgramStillInheritsNoOtherDescriptor) {
  const TempDir folder;
  const std::string seen = folder.Path("seen");
  const UniqueFd inheritable(fcntl(STDERR_FILENO, F_DUPFD, 100));
  const std::string script = Cat("if [ -e /proc/$$/fd/", inheritable.get(),
                                 " ]; then echo open; else echo closed; fi >", seen);
  OnAnOldKernel([&] { EXPECT_OK(Subprocess::StartDetached({{"/bin/sh", "-c", script}})); });
  ASSERT_TRUE(Eventually([&] { return !ReadFile(seen).value_or("").empty(); }));
  EXPECT_EQ(Must(ReadFile(seen)), "closed\n");
}

}  // namespace
}  // namespace rowfleet
