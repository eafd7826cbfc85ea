#pragma once

#include <string>
#include <vector>

#include "partition/graph/renumber.h"

namespace rowfleet {

// The folder of a partitioned graph. The files are written to a hidden folder in it, and moved up
// once they are all whole.
class OutputFolder {
 public:
  // `options` outlives it.
  explicit OutputFolder(const GraphPartitionOptions& options) : options_(options) {}
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  // An error unless the folder is empty or can be made.
  absl::Status Claim();

  // Gives the path of the JSON, which comes last.
  absl::StatusOr<std::string> Write(const InputGraph& graph, const Renumbering& renumbering);

 private:
  std::string NewPath(const std::string& name);
  absl::Status WriteIds(const InputGraph& graph, const Renumbering& renumbering);
  absl::Status WriteParts(const InputGraph& graph, const Renumbering& renumbering);

  const GraphPartitionOptions& options_;
  bool made_folder_ = false;
  UniqueFd lock_;
  std::string draft_;
  std::vector<std::string> names_;  // In the draft.
};

// Calls the options' on_progress, if there is one, with 0 now and then with what it is given.
OnProgress BeginStep(const GraphPartitionOptions& options, std::string_view step);

}  // namespace rowfleet
