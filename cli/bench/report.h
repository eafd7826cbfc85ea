#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/bench_fleet.h"
#include "cli/bench/interleaved_timer.h"

namespace rowfleet {

inline constexpr std::array<size_t, 4> kBenchSizes = {1, 1024, 16384, 131072};  // Rows in a call.

struct BenchReport {
  struct Line {
    std::string operation;
    std::string path;
    size_t rows;
    std::string floor;
    InterleavedTimer::Result times;
  };

  // The longest that a client went without finishing a push and a pull.
  struct Pause {
    std::string fault;
    std::string victim;
    double seconds;
  };

  // A checkpoint that was saved while a client pushed.
  struct Save {
    uint64_t bytes;
    double seconds;
    double longest_push_seconds;
    double push_rate_kept;     // As a share of the rate with no save.
    uint64_t increment_bytes;  // Of an incremental one, after 1% of the rows have changed.
  };

  // Many clients that pushed without pause while their primary was killed.
  struct Crowd {
    int clients;
    double pushes_per_second;  // These two are from before the kill.
    double longest_push_seconds;
    double pause_seconds;   // The longest push from the kill on.
    uint64_t most_threads;  // In a server, at any time.
  };

  std::string ToText() const;
  std::string ToJson() const;

  int partitions = 0;
  int64_t table_rows = 0;
  size_t width = 0;
  std::vector<Line> lines;
  std::vector<ServerCost> servers;  // Empty for a fleet that the benchmark did not start.
  std::vector<Pause> pauses;
  std::optional<Save> save = {};
  std::optional<Crowd> crowd = {};
};

}  // namespace rowfleet
