#pragma once

#include <cfenv>
#include <cstdint>

namespace rowfleet {

// While it exists, its thread rounds to nearest, keeps subnormal numbers and traps nothing. Then
// the thread has its own mode again.
//
// The mode belongs to a thread, and a new thread inherits it. Loading a library that was linked
// with -ffast-math changes it, and so does torch.set_flush_denormal(). Results would then depend on
// which thread ran a kernel. Where the mode is right already, this costs two reads of a register.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : own_(Read()) {
    if (own_ != kDefault) Write(kDefault);
  }
  ~DefaultFloatMode() {
    if (Read() != own_) Write(own_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  // MXCSR, but for its low bits, which record exceptions and change no result.
  using Mode = uint32_t;
  static constexpr Mode kDefault = 0x1f80;
  static Mode Read() {
    Mode mode = 0;
    __asm__ volatile("stmxcsr %0" : "=m"(mode) : : "memory");
    return mode & ~Mode{0x3f};
  }
  static void Write(Mode mode) { __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
  using Mode = uint64_t;  // FPCR.
  static constexpr Mode kDefault = 0;
  static Mode Read() {
    Mode mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode) : : "memory");
    return mode;
  }
  static void Write(Mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = int;  // Standard C++ knows only the rounding.
  static constexpr Mode kDefault = FE_TONEAREST;
  static Mode Read() { return std::fegetround(); }
  static void Write(Mode mode) { std::fesetround(mode); }
#endif

  const Mode own_;
};

}  // namespace rowfleet
