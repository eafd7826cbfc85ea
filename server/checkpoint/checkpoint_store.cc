#include "server/checkpoint/checkpoint_store.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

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

absl::StatusOr<CheckpointStore::Contents> CheckpointStore::List(const Watch& watch) const {
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  Contents contents;
  for (const std::string& name : names) {
    RF_RETURN_IF_ERROR(watch());
    if (!CheckFolderName(name).ok() || !(NumberIn(name) || SavedCheckpoint::IsIn(FolderOf(name))))
      continue;
    absl::StatusOr<SavedCheckpoint> saved = SavedCheckpoint::LoadWithoutParent(FolderOf(name));
    contents.last_number = std::max({contents.last_number, NumberIn(name).value_or(0),
                                     saved.ok() ? saved->manifest.number() : 0});
    if (saved.ok()) {
      contents.readable.push_back(*std::move(saved));
    } else if (Has(name)) {  // Or else it has just been pruned.
      contents.damaged[NumberIn(name).value_or(INT64_MAX)] = saved.status();
    }
  }
  std::sort(contents.readable.begin(), contents.readable.end(), [](const auto& a, const auto& b) {
    return std::pair(a.manifest.number(), a.folder) < std::pair(b.manifest.number(), b.folder);
  });
  return contents;
}

absl::Status CheckpointStore::Contents::DamageFrom(int64_t number) const {
  const bool is_damaged = !damaged.empty() && damaged.rbegin()->first >= number;
  return is_damaged ? damaged.rbegin()->second : absl::OkStatus();
}

absl::StatusOr<SavedCheckpoint> CheckpointStore::Find(const std::string& name,
                                                      const Watch& watch) const {
  if (name != kLatestCheckpoint && name != kLatestManualCheckpoint) {
    RF_RETURN_IF_ERROR(CheckFolderName(name));
    if (Has(name)) return SavedCheckpoint::Load(FolderOf(name));
    return NotFound("there is no checkpoint ", Quote(name), " in ", Quote(directory_));
  }
  RF_ASSIGN_OR_RETURN(const Contents contents, List(watch));
  const std::vector<SavedCheckpoint>& all = contents.readable;
  auto found = std::find_if(all.rbegin(), all.rend(), [&](const SavedCheckpoint& saved) {
    return !saved.manifest.automatic() ||
           (name == kLatestCheckpoint && !saved.manifest.metadata().contains(kNotLatestKey));
  });
  if (found == all.rend() && name == kLatestCheckpoint) found = all.rbegin();
  const absl::Status damage =
      contents.DamageFrom(found == all.rend() ? INT64_MIN : found->manifest.number());
  if (!damage.ok()) {
    return FailedPrecondition(damage.message(), "; name another checkpoint, or move that one away");
  }
  if (found != all.rend()) return SavedCheckpoint::Load(found->folder);
  return NotFound("there is no checkpoint in ", Quote(directory_),
                  all.empty() ? "" : " that a client saved");
}

bool CheckpointStore::Has(const std::string& name) const {
  return access(FolderOf(name).c_str(), F_OK) == 0;
}

std::string CheckpointStore::DraftFolder(uint64_t draft) const {
  return FolderOf(Cat(kDraftPrefix, absl::Hex(draft)));
}

absl::Status CheckpointStore::BeginDraft(uint64_t draft, const Watch& watch) const {
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names());
  for (const std::string& name : names) {
    RF_RETURN_IF_ERROR(watch());
    if (name.starts_with(kDraftPrefix)) Remove(FolderOf(name));
  }
  if (mkdir(DraftFolder(draft).c_str(), 0777) == 0) return absl::OkStatus();
  return DiskFault(ErrnoError("cannot write in ", Quote(directory_)));
}

absl::StatusOr<SavedCheckpoint> CheckpointStore::Publish(uint64_t draft,
                                                         const std::string& name) const {
  if (rename(DraftFolder(draft).c_str(), FolderOf(name).c_str()) != 0) {
    return DiskFault(ErrnoError("cannot make ", Quote(FolderOf(name))));
  }
  RF_RETURN_IF_ERROR(DiskFault(SyncFolder(directory_)));
  return SavedCheckpoint::LoadWithoutParent(FolderOf(name));
}

absl::Status CheckpointStore::Prune(const v1::Manifest& like, int count, const Watch& watch) const {
  RF_ASSIGN_OR_RETURN(const Contents contents, List(watch));
  const auto run_of = [](const v1::Manifest& manifest) {
    return manifest.metadata().contains(kRunKey) ? manifest.metadata().at(kRunKey) : "";
  };
  std::set<std::string> needed;
  int64_t next_number = 0;
  // Newest first, so that no checkpoint is ever left without its parent.
  for (auto saved = contents.readable.rbegin(); saved != contents.readable.rend(); ++saved) {
    const v1::Manifest& manifest = saved->manifest;
    const std::string name = saved->Info().name();
    const bool is_surplus = manifest.lineage() == like.lineage() &&
                            manifest.automatic() == like.automatic() && NumberIn(name) &&
                            run_of(manifest) == run_of(like) && count-- <= 0;
    // A parent has the number before its child's, and the child may be one that cannot be read.
    const bool may_be_needed =
        std::exchange(next_number, manifest.number()) != manifest.number() + 1 &&
        (contents.damaged.contains(manifest.number() + 1) || contents.damaged.contains(INT64_MAX));
    if (is_surplus && !may_be_needed && !needed.contains(name)) {
      RF_RETURN_IF_ERROR(watch());
      Remove(saved->folder);
    } else if (manifest.has_parent()) {
      needed.insert(manifest.parent().name());
    }
  }
  return absl::OkStatus();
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
