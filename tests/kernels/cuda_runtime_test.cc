// The calls that are made to CUDA, seen by a fake of it. It is a program of its own, because the
// other tests link the real one.
#include "kernels/gpu/runtime.h"
#include "tests/support/fake_cuda.h"
#include "tests/support/matchers.h"

namespace rowfleet::gpu {
namespace {

class CudaRuntimeTest : public ::testing::Test {
 protected:
  // Makes every kind of call on GPU 1, and then some that fail.
  void UseSecondGpu() {
    const auto runtime = Must(OpenCuda(1));
    const auto memory = Must(runtime->Allocate(Runtime::Memory::kGpu, 8));
    const auto pinned = Must(runtime->Allocate(Runtime::Memory::kPinned, 8));
    const auto stream = runtime->NewStream();
    stream->Copy(pinned.get(), 8, memory.get());
    stream->Zero(memory.get(), 8);
    stream->Run(Sort{.scratch_bytes = runtime->SortScratchBytes(1, 1)});
    stream->Follow(*runtime->NewStream());
    stream->Finish();
    EXPECT_OK(runtime->status());

    cuda_.allocation_result = cudaErrorMemoryAllocation;
    EXPECT_ERROR(runtime->Allocate(Runtime::Memory::kGpu, 8), kResourceExhausted, "on cuda:1");
    EXPECT_ERROR(OpenCuda(1), kFailedPrecondition, "cannot use cuda:1");
    cuda_.launch_result = cudaErrorLaunchFailure;
    stream->Run(NumberLaunch{});
    EXPECT_FALSE(runtime->status().ok());
  }

  FakeCuda& cuda_ = FakeCuda::Get() = {};
};

TEST_F(CudaRuntimeTest, LeavesTheCallersGpuCurrent) {
  cuda_.context_stack = {0};
  UseSecondGpu();
  EXPECT_THAT(cuda_.gpus_called, ElementsAre(1));
  EXPECT_THAT(cuda_.context_stack, ElementsAre(0));
}

TEST_F(CudaRuntimeTest, LeavesAThreadWithNoContextSoAndMakesNoneOnAnotherGpu) {
  UseSecondGpu();
  EXPECT_THAT(cuda_.gpus_with_a_context, ElementsAre(1));
  EXPECT_THAT(cuda_.context_stack, IsEmpty());
}

TEST_F(CudaRuntimeTest, SleepsWhileItWaitsForAStream) {
  Must(OpenCuda(0))->NewStream()->Finish();
  EXPECT_EQ(cuda_.sleeping_waits, 1);
  EXPECT_EQ(cuda_.spinning_waits, 0);
}

TEST_F(CudaRuntimeTest, AcceptsAnyDriverOfItsMajorVersionAndAsksForOneOtherwise) {
  cuda_.driver_version = CUDART_VERSION / 1000 * 1000;
  EXPECT_OK(OpenCuda(0));
  cuda_.driver_version = 11040;
  EXPECT_ERROR(OpenCuda(0), kFailedPrecondition, "the NVIDIA driver is for CUDA 11.4");
  EXPECT_ERROR(OpenCuda(0), kFailedPrecondition,
               CUDART_VERSION / 1000 == 13 ? "install driver 580 or later" : "install");
  cuda_.driver_version = 0;
  EXPECT_ERROR(OpenCuda(0), kFailedPrecondition, "no NVIDIA driver");
}

TEST_F(CudaRuntimeTest, SaysWhatToDoAboutAComputeModeThatKeepsItOut) {
  cuda_.compute_mode = cudaComputeModeExclusiveProcess;
  EXPECT_ERROR(OpenCuda(0), kFailedPrecondition, "only one process; give each server a GPU");
  cuda_.compute_mode = cudaComputeModeProhibited;
  EXPECT_ERROR(OpenCuda(0), kFailedPrecondition, "no process; have root run `nvidia-smi");
}

TEST_F(CudaRuntimeTest, SaysWhatToDoAboutAGpuThatItWasNotBuiltFor) {
  cuda_.launch_result = cudaErrorNoKernelImageForDevice;
  EXPECT_ERROR(OpenCuda(0), kFailedPrecondition, "CUDAARCHS");
}

}  // namespace
}  // namespace rowfleet::gpu
