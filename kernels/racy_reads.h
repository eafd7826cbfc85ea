#pragma once

#include "absl/base/config.h"

#ifdef ABSL_HAVE_THREAD_SANITIZER
extern "C" void AnnotateIgnoreReadsBegin(const char* file, int line);
extern "C" void AnnotateIgnoreReadsEnd(const char* file, int line);
#endif

namespace rowfleet {

// While one exists, ThreadSanitizer ignores this thread's reads. It is for a reader that races by
// design, as that of a sequence lock does, and throws away what it read in a race.
class [[maybe_unused]] RacyReads {
#ifdef ABSL_HAVE_THREAD_SANITIZER
 public:
  RacyReads() { AnnotateIgnoreReadsBegin(__FILE__, __LINE__); }
  ~RacyReads() { AnnotateIgnoreReadsEnd(__FILE__, __LINE__); }
#endif
};

}  // namespace rowfleet
