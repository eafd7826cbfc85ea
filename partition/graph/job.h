#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "base/system_memory.h"
#include "partition/graph/scratch.h"
#include "rowfleet/graph_partition.h"

namespace rowfleet {

// What all the steps of one partitioning share.
struct PartitionJob {
  // The program itself, and its buffers for files.
  static constexpr uint64_t kFixedBytes = 48 << 20;

  // Reports the start of `step`, and returns a callback that reports its further progress.
  OnProgress BeginStep(std::string_view step) const {
    OnProgress tell = [this, step](double done) {
      if (options.on_progress) options.on_progress(step, done);
    };
    tell(0);
    return tell;
  }

  // Adds a line to the report, on how a file was read.
  template <typename... Parts>
  void Note(const std::string& file, const Parts&... parts) {
    notes.push_back(Cat(Quote(file), ": ", parts...));
  }

  // Fails unless there is room for `nodes` nodes of this size.
  absl::Status CheckMemory(int64_t nodes, uint64_t bytes_each) const {
    const uint64_t bytes = std::min<uint64_t>(nodes, uint64_t{1} << 54) * bytes_each;
    if (options.max_memory == 0 || kFixedBytes + bytes <= options.max_memory)
      return CheckSpareMemory(bytes);
    return ResourceExhausted(nodes, " nodes need ", FormatBytes(kFixedBytes + bytes),
                             " of memory, and --max-memory is ", FormatBytes(options.max_memory));
  }

  const GraphPartitionOptions& options;
  Scratch scratch;
  std::vector<std::string> notes = {};
};

}  // namespace rowfleet
