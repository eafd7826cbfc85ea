#pragma once

#include <string>
#include <vector>

#include "partition/graph/renumber.h"

namespace rowfleet {

// The folder of a partitioned graph. The files are written to a hidden folder in it, and moved up
// once they are all whole.
class OutputFolder {
 public:
  // `options` must outlive this object.
  explicit OutputFolder(const GraphPartitionOptions& options) : options_(options) {}
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  // Creates and locks the folder. Fails if the folder is not empty or cannot be made.
  absl::Status Claim();

  // Writes all the files, the JSON config last, and returns the config's path.
  absl::StatusOr<std::string> Write(const InputGraph& graph, const Renumbering& renumbering);

 private:
  std::string NewPath(const std::string& name);
  absl::Status WriteIds(const InputGraph& graph, const Renumbering& renumbering);
  absl::Status WriteParts(const InputGraph& graph, const Renumbering& renumbering);

  const GraphPartitionOptions& options_;
  bool made_folder_ = false;
  UniqueFd lock_;
  std::string draft_;
  std::vector<std::string> names_;  // The files written to `draft_` so far.
};

// Reports the start of `step` to the options' on_progress, if any, and returns a callback that
// reports the step's further progress.
OnProgress BeginStep(const GraphPartitionOptions& options, std::string_view step);

}  // namespace rowfleet
