#include "partition/graph/scratch.h"

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace rowfleet {

Scratch::~Scratch() {
  std::error_code ignored;
  if (files_ > 0) std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::NewPath(const std::string& shown_as) {
  std::error_code reported_when_writing;
  if (files_ == 0) std::filesystem::create_directory(folder_, reported_when_writing);
  std::string path = Cat(folder_, "/", files_++);
  if (!shown_as.empty()) aliases_.emplace_back(Quote(path), Quote(shown_as));
  return path;
}

absl::Status Scratch::WithUsersNames(const absl::Status& status) const {
  if (status.ok() || absl::StartsWith(status.message(), "cannot write")) return status;
  return {status.code(), absl::StrReplaceAll(status.message(), aliases_)};
}

}  // namespace rowfleet
