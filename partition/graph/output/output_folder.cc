#include "partition/graph/output/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>
#include <filesystem>
#include <vector>

#include "base/file.h"
#include "base/status.h"

namespace rowfleet {

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!draft_.empty()) std::filesystem::remove_all(draft_, ignored);
  if (made_folder_) rmdir(path_.c_str());  // rmdir() removes only an empty folder.
}

absl::Status OutputFolder::Claim() {
  const std::filesystem::path path = path_;
  const auto failure = [&](const std::error_code& error) {
    return InvalidArgument("cannot use the folder ", Quote(path_), ": ", error.message());
  };
  std::error_code error;
  made_folder_ = std::filesystem::create_directories(path, error);
  if (error) return failure(error);
  lock_ = UniqueFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return AlreadyExists("another run is writing to ", Quote(path_));
  }
  draft_ = path / ".rowfleet-unfinished";
  std::filesystem::remove_all(draft_, error);  // A run that was killed may have left it.
  if (!error && !std::filesystem::is_empty(path, error) && !error) {
    return AlreadyExists("the folder ", Quote(path_), " is not empty; remove it, or name another");
  }
  if (!error) std::filesystem::create_directory(draft_, error);
  return error ? failure(error) : absl::OkStatus();
}

absl::StatusOr<std::string> OutputFolder::Publish(const std::string& last) {
  std::error_code error;
  std::vector<std::string> names;
  for (std::filesystem::recursive_directory_iterator entry(draft_, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry.depth() == 0 && entry->path().filename() != last)
      names.push_back(entry->path().filename());
    if (entry->is_directory(error)) {
      RF_RETURN_IF_ERROR(SyncFolder(entry->path()));
    } else {
      RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Open(entry->path()));
      RF_RETURN_IF_ERROR(file.Sync());
    }
  }
  if (error) return Internal("cannot list ", Quote(draft_), ": ", error.message());
  names.push_back(last);
  std::string path;
  for (const std::string& name : names) {
    path = PathBeside(draft_, name);
    if (rename((draft() + name).c_str(), path.c_str()) != 0)
      return ErrnoError("cannot write ", Quote(path));
  }
  RF_RETURN_IF_ERROR(SyncFolder(path_));
  return path;
}

}  // namespace rowfleet
