// libFuzzer's way in. scripts/fuzz runs it in a folder that is named after the target.
#include <cstdint>
#include <filesystem>

#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::filesystem::path folder = std::filesystem::current_path();
  static const rowfleet::fuzz::Target target = rowfleet::fuzz::Targets().at(folder.filename());
  target({reinterpret_cast<const char*>(data), size}, folder);
  return 0;
}
