#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace rowfleet {

// A folder whose files are written to a hidden one in it, and moved up once they are all whole.
class OutputFolder {
 public:
  explicit OutputFolder(std::string path) : path_(std::move(path)) {}
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  // Creates and locks the folder. Fails if the folder is not empty or cannot be made.
  absl::Status Claim();

  // Where to write. It ends with a slash.
  std::string draft() const { return draft_ + "/"; }

  // Syncs all that is in the draft and moves it up, the file `last` after the rest. Returns that
  // file's path.
  absl::StatusOr<std::string> Publish(const std::string& last);

 private:
  const std::string path_;
  bool made_folder_ = false;
  UniqueFd lock_;
  std::string draft_;
};

}  // namespace rowfleet
