#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/ids.h"

namespace rowfleet {

// The place of `row` in `rows`, which are ascending and include it.
inline size_t PositionAmong(std::span<const LocalRow> rows, LocalRow row) {
  const bool are_consecutive = Raw(rows.back()) - Raw(rows.front()) + 1 == std::ssize(rows);
  return are_consecutive ? Raw(row) - Raw(rows.front())
                         : std::ranges::lower_bound(rows, row) - rows.begin();
}

// A temporary file for the old values of rows that a save will not reach for some time. They are
// written in sorted runs and merged on the way back, so the disk sees no access to single rows. The
// file has no name, and is made only when it is first needed. Not thread-safe.
class SpillFile {
 public:
  explicit SpillFile(std::string path) : path_(std::move(path)) {}

  // Begins a run for the array that the caller numbers `array`.
  void BeginRun(size_t array);

  // Adds to the last run. A record is a LocalRow and then its value, and a run's rows ascend.
  absl::Status Append(std::span<const std::byte> records);

  // Puts the array's spilled values of `rows` at their places in `values`. Successive calls for an
  // array go through its rows in order, and leave out none that was spilled.
  absl::Status Overlay(size_t array, std::span<const LocalRow> rows, std::span<std::byte> values);

  void Close();

 private:
  struct Run {
    int64_t next;  // These two are the part of the file that has yet to be read.
    int64_t end;
    std::vector<std::byte> block = {};
    size_t used = 0;  // Of `block`.
  };

  absl::Status OverlayRun(Run& run, std::span<const LocalRow> rows, std::span<std::byte> values);

  const std::string path_;
  std::optional<OutputFile> writer_;
  std::optional<InputFile> reader_;
  int64_t bytes_ = 0;
  size_t last_array_ = 0;
  std::map<size_t, std::vector<Run>> runs_;  // By array.
};

}  // namespace rowfleet
