#include "server/checkpoint/checkpoint_store.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"

namespace rowfleet {
namespace {

constexpr std::string_view kNumberedPrefix = "checkpoint-";
constexpr std::string_view kDraftPrefix = ".draft-";

std::optional<int64_t> NumberIn(std::string_view name) {
  if (!name.starts_with(kNumberedPrefix)) return std::nullopt;
  return ParseInteger(name.substr(kNumberedPrefix.size()));
}

absl::Status CheckFolderName(const std::string& name) {
  constexpr size_t kLongest = 128;
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (!name.empty() && name.size() <= kLongest && name[0] != '.' &&
      std::ranges::all_of(name, is_plain)) {
    return absl::OkStatus();
  }
  return InvalidArgument("the name ", Quote(name), " is not 1 to ", kLongest,
                         " letters, digits, '.', '_' and '-', with no '.' first");
}

}  // namespace

absl::StatusOr<CheckpointStore> CheckpointStore::At(const std::string& directory) {
  if (directory.empty())
    return FailedPrecondition("the server was started with no --checkpoint-dir");
  return CheckpointStore(directory);
}

absl::Status CheckpointStore::CheckNewName(const std::string& name) {
  if (name != kLatestCheckpoint && !NumberIn(name)) return CheckFolderName(name);
  return InvalidArgument("the name ", Quote(name), " is reserved");
}

std::string CheckpointStore::NameFor(int64_t number) {
  return Cat(kNumberedPrefix, absl::Dec(number, absl::kZeroPad6));
}

absl::StatusOr<std::vector<std::string>> CheckpointStore::Names() const {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory_, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (!error) return names;
  return FailedPrecondition("cannot read the checkpoint directory ", Quote(directory_), ": ",
                            error.message());
}

absl::StatusOr<CheckpointStore::Contents> CheckpointStore::List() const {
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  Contents contents;
  std::map<int64_t, absl::Status> damaged;  // By number, as far as that is known.
  for (const std::string& name : names) {
    if (!CheckFolderName(name).ok() || !(NumberIn(name) || SavedCheckpoint::IsIn(FolderOf(name))))
      continue;
    absl::StatusOr<SavedCheckpoint> saved = SavedCheckpoint::Load(FolderOf(name));
    contents.last_number = std::max({contents.last_number, NumberIn(name).value_or(0),
                                     saved.ok() ? saved->manifest.number() : 0});
    if (saved.ok()) {
      contents.readable.push_back(*std::move(saved));
    } else if (Has(name)) {  // Or else it has just been pruned.
      damaged[NumberIn(name).value_or(INT64_MAX)] = saved.status();
    }
  }
  std::sort(contents.readable.begin(), contents.readable.end(), [](const auto& a, const auto& b) {
    return std::pair(a.manifest.number(), a.folder) < std::pair(b.manifest.number(), b.folder);
  });
  const int64_t newest =
      contents.readable.empty() ? INT64_MIN : contents.readable.back().manifest.number();
  if (!damaged.empty() && damaged.rbegin()->first >= newest)
    contents.damage = damaged.rbegin()->second;
  return contents;
}

absl::StatusOr<SavedCheckpoint> CheckpointStore::Find(const std::string& name) const {
  RF_RETURN_IF_ERROR(CheckFolderName(name));
  if (name != kLatestCheckpoint) {
    if (Has(name)) return SavedCheckpoint::Load(FolderOf(name));
    return NotFound("there is no checkpoint ", Quote(name), " in ", Quote(directory_));
  }
  RF_ASSIGN_OR_RETURN(Contents contents, List());
  if (!contents.damage.ok()) {
    return FailedPrecondition(contents.damage.message(),
                              "; name another checkpoint, or move that one away");
  }
  if (contents.readable.empty()) return NotFound("there is no checkpoint in ", Quote(directory_));
  return std::move(contents.readable.back());
}

bool CheckpointStore::Has(const std::string& name) const {
  return access(FolderOf(name).c_str(), F_OK) == 0;
}

std::string CheckpointStore::DraftFolder(uint64_t draft) const {
  return FolderOf(Cat(kDraftPrefix, absl::Hex(draft)));
}

absl::Status CheckpointStore::BeginDraft(uint64_t draft) const {
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  for (const std::string& name : names) {
    if (name.starts_with(kDraftPrefix)) Remove(FolderOf(name));
  }
  if (mkdir(DraftFolder(draft).c_str(), 0777) == 0) return absl::OkStatus();
  return DiskFault(ErrnoError("cannot write in ", Quote(directory_)));
}

absl::Status CheckpointStore::Publish(uint64_t draft, const std::string& name) const {
  if (rename(DraftFolder(draft).c_str(), FolderOf(name).c_str()) != 0) {
    return DiskFault(ErrnoError("cannot make ", Quote(FolderOf(name))));
  }
  return DiskFault(SyncFolder(directory_));
}

void CheckpointStore::Prune(const v1::Manifest& like, int count) const {
  const absl::StatusOr<Contents> contents = List();
  if (!contents.ok()) return;
  for (auto saved = contents->readable.rbegin(); saved != contents->readable.rend(); ++saved) {
    const bool is_alike = saved->manifest.lineage() == like.lineage() &&
                          saved->manifest.automatic() == like.automatic();
    if (is_alike && NumberIn(saved->Info().name()) && count-- <= 0) Remove(saved->folder);
  }
}

// Even a draft is renamed first, or a deposed controller might still publish what is left of it.
void CheckpointStore::Remove(const std::string& folder) const {
  const std::string doomed = DraftFolder(RandomId());
  std::error_code error;
  std::filesystem::rename(folder, doomed, error);
  if (!error && SyncFolder(directory_).ok()) std::filesystem::remove_all(doomed, error);
  if (error && error != std::errc::no_such_file_or_directory) {
    LogWarning("cannot remove ", Quote(folder), ": ", error.message());
  }
}

}  // namespace rowfleet
