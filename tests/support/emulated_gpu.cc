#include "tests/support/emulated_gpu.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>

#include "base/status.h"
#include "kernels/device.h"
#include "kernels/gpu/dispatch.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) static_cast<void>(memory)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) static_cast<void>(memory)
#endif

namespace rowfleet {
namespace {

using gpu::Place;
using gpu::Runtime;

// With few blocks, so that threads go round their loops.
template <typename Kernel>
void RunGrid(const Kernel& kernel) {
  const gpu::Extent extent = kernel.extent();
  if (extent.items == 0 || extent.columns == 0) return;
  const Place grid = gpu::GridFor(extent, 5, 2);
  ASSERT_EQ(grid.column * grid.item, gpu::kBlockThreads);
  for (uint32_t block = grid.item_block * grid.column_block; block-- > 0;) {
    for (uint32_t thread = gpu::kBlockThreads; thread-- > 0;) {
      gpu::RunThread(kernel, extent, grid,
                     {thread % grid.column, thread / grid.column, block % grid.item_block,
                      block / grid.item_block});
    }
  }
}

void RunSort(const gpu::Sort& sort) {
  std::memset(sort.scratch, 0, sort.scratch_bytes);
  std::vector<size_t> places(sort.count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(
      places, {}, [&](size_t at) { return Raw(sort.rows[at]) & ((int64_t{1} << sort.bits) - 1); });
  for (size_t i = 0; i < sort.count; ++i) {
    sort.sorted_rows[i] = sort.rows[places[i]];
    sort.sorted_order[i] = sort.order[places[i]];
  }
}

struct Queue {
  void RunUpTo(size_t count) {
    while (done < count) {
      const std::function<void()> work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      work();
    }
  }

  size_t queued() const { return done + waiting.size(); }

  std::deque<std::function<void()>> waiting;
  size_t done = 0;
};

// What a GPU's streams and memory share, for as long as any of them lives. `mutex` guards it all.
struct Machine {
  struct Allocation {
    size_t bytes;
    Runtime::Memory memory;
  };

  void Finish(Queue& queue) {
    if (queue.waiting.empty()) return;
    for (const auto& [start, taken] : allocations) ASAN_UNPOISON_MEMORY_REGION(start, taken.bytes);
    queue.RunUpTo(queue.queued());
    Hide();
  }

  void Hide() {
    for (const auto& [start, taken] : allocations) {
      if (taken.memory == Runtime::Memory::kGpu) ASAN_POISON_MEMORY_REGION(start, taken.bytes);
    }
  }

  bool Holds(const std::byte* start, size_t bytes) const {
    auto found = allocations.upper_bound(start);
    if (found == allocations.begin()) return false;
    --found;
    return start + bytes <= found->first + found->second.bytes;
  }

  std::mutex mutex;
  std::map<const std::byte*, Allocation> allocations;
  size_t gpu_bytes = 0;
  std::deque<Queue> queues;
};

class EmulatedStream final : public gpu::Stream {
 public:
  EmulatedStream(Machine& machine, Queue& queue, std::atomic<int>& launches)
      : machine_(machine), queue_(queue), launches_(launches) {}

  void Copy(const std::byte* from, size_t bytes, std::byte* to) override {
    Add([=, &machine = machine_] {
      ASSERT_TRUE(machine.Holds(from, bytes) && machine.Holds(to, bytes));
      std::memcpy(to, from, bytes);
    });
  }

  void Zero(std::byte* memory, size_t bytes) override {
    Add([=] { std::memset(memory, 0, bytes); });
  }

  void Run(const gpu::Launch& launch) override {
    ++launches_;
    Add([=] { gpu::Dispatch(launch, [](const auto& kernel) { RunGrid(kernel); }); });
  }

  void Run(const gpu::Sort& sort) override {
    Add([=] { RunSort(sort); });
  }

  void Follow(Stream& other) override {
    const std::lock_guard lock(machine_.mutex);
    Queue& controller = static_cast<EmulatedStream&>(other).queue_;
    queue_.waiting.emplace_back(
        [&controller, count = controller.queued()] { controller.RunUpTo(count); });
  }

  void Finish() override {
    const std::lock_guard lock(machine_.mutex);
    machine_.Finish(queue_);
  }

 private:
  void Add(std::function<void()> work) {
    const std::lock_guard lock(machine_.mutex);
    queue_.waiting.push_back(std::move(work));
  }

  Machine& machine_;
  Queue& queue_;
  std::atomic<int>& launches_;
};

class EmulatedRuntime final : public Runtime {
 public:
  EmulatedRuntime(int index, std::shared_ptr<EmulatedGpuControls> controls)
      : index_(index), controls_(std::move(controls)) {}

  std::string name() const override { return Cat("cuda:", index_); }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(Memory memory, size_t bytes) override {
    constexpr std::align_val_t kAlignment{256};
    const size_t gpu_bytes = memory == Memory::kGpu ? bytes : 0;
    const std::lock_guard lock(machine_->mutex);
    if (machine_->gpu_bytes + gpu_bytes > controls_->capacity) {
      return ResourceExhausted("it needs ", FormatBytes(bytes), " on ", name());
    }
    auto* start = static_cast<std::byte*>(operator new(bytes, kAlignment));
    std::memset(start, 0xa5, bytes);
    machine_->allocations[start] = {bytes, memory};
    machine_->gpu_bytes += gpu_bytes;
    machine_->Hide();
    return std::shared_ptr<std::byte>(start, [=, machine = machine_](std::byte* old) {
      const std::lock_guard held(machine->mutex);
      for (Queue& queue : machine->queues) machine->Finish(queue);
      machine->allocations.erase(old);
      machine->gpu_bytes -= gpu_bytes;
      ASAN_UNPOISON_MEMORY_REGION(old, bytes);
      operator delete(old, kAlignment);
    });
  }

  std::unique_ptr<gpu::Stream> NewStream() override {
    const std::lock_guard lock(machine_->mutex);
    return std::make_unique<EmulatedStream>(*machine_, machine_->queues.emplace_back(),
                                            controls_->launches);
  }

  size_t SortScratchBytes(size_t count, int /*bits*/) override { return count + 1; }

  absl::Status status() const override {
    return controls_->failed ? DeviceFault(Cat(name(), " failed")) : absl::OkStatus();
  }

 private:
  const int index_;
  const std::shared_ptr<EmulatedGpuControls> controls_;
  const std::shared_ptr<Machine> machine_ = std::make_shared<Machine>();
};

}  // namespace

std::unique_ptr<Runtime> MakeEmulatedGpu(int index, std::shared_ptr<EmulatedGpuControls> controls) {
  return std::make_unique<EmulatedRuntime>(index, std::move(controls));
}

}  // namespace rowfleet
