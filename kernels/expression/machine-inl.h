// The interpreter. Included once for each instruction set.
#if defined(ROWFLEET_KERNELS_EXPRESSION_MACHINE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ROWFLEET_KERNELS_EXPRESSION_MACHINE_INL_H_
#undef ROWFLEET_KERNELS_EXPRESSION_MACHINE_INL_H_
#else
#define ROWFLEET_KERNELS_EXPRESSION_MACHINE_INL_H_
#endif

#include <hwy/highway.h>

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kernels/expression/bytecode.h"

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {

// Runs a program over a block of elements, one instruction at a time, so that the choice of an
// operation is paid for once a block. A block is small enough for all of them to stay in the cache.
template <typename W>
class Machine {
 public:
  static constexpr size_t kBlock = 128;

  explicit Machine(const Bytecode& program) {
    const std::span code(program.code.data(), program.length);
    for (const Instruction& step : code) registers_ = std::max(registers_, step.result + 1);
    registers_ = std::max(registers_, Bytecode::kFirstState + program.states);
    blocks_ = hwy::AllocateAligned<W>((registers_ + program.constant_count) * kBlock);
    std::fill_n(blocks_.get(), registers_ * kBlock, W{0});
    for (int i = 0; i < program.constant_count; ++i) {
      std::fill_n(Block(Bytecode::kRegisters + i), kBlock, program.Constant<W>(i));
    }
    static constexpr std::array kLoops = LoopsOf(std::make_index_sequence<kOps>());
    steps_.reserve(code.size());
    for (const Instruction& step : code) {
      steps_.push_back({kLoops[static_cast<size_t>(step.op)], Block(step.result), Block(step.a),
                        Block(step.b), Block(step.c)});
    }
  }

  W* Block(Slot slot) const {
    const int index = slot < Bytecode::kRegisters ? slot : slot - Bytecode::kRegisters + registers_;
    return blocks_.get() + index * kBlock;
  }

  // Runs the program on at least the first `count` elements of each block.
  void Run(size_t count) const {
    for (const Step& step : steps_) step.loop(step.result, step.a, step.b, step.c, count);
  }

 private:
  using Loop = void (*)(W*, const W*, const W*, const W*, size_t);

  struct Step {
    Loop loop;
    W* result;
    const W* a;
    const W* b;
    const W* c;
  };

  // In whole runs of a fixed length, which leaves the compiler no remainder to look after.
  template <Op kOp>
  static void LoopOf(W* HWY_RESTRICT result, const W* HWY_RESTRICT a, const W* HWY_RESTRICT b,
                     const W* HWY_RESTRICT c, size_t count) {
    constexpr size_t kRun = 32;
    for (size_t done = 0; done < count; done += kRun) {
      for (size_t i = 0; i < kRun; ++i) {
        result[done + i] = Evaluate(kOp, a[done + i], b[done + i], c[done + i]);
      }
    }
  }

  template <size_t... kOp>
  static constexpr std::array<Loop, kOps> LoopsOf(std::index_sequence<kOp...> /*all*/) {
    return {&LoopOf<static_cast<Op>(kOp)>...};
  }

  int registers_ = 0;
  hwy::AlignedFreeUniquePtr<W[]> blocks_;  // The registers in use, and then the constants.
  std::vector<Step> steps_;
};

}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
