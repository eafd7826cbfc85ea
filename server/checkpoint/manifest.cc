#include "server/checkpoint/manifest.h"

#include <google/protobuf/util/json_util.h>

#include <filesystem>

#include "base/document.h"
#include "base/text_file.h"
#include "net/wire/table_codec.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

constexpr const char* kManifestName = "/manifest.json";
constexpr const char* kManifestSumName = "/manifest.xxh3";
constexpr size_t kOwnersInBlock = 1 << 18;

std::string SumOf(std::string_view text) {
  StreamChecksum sum;
  sum.Add(std::as_bytes(std::span(text)));
  return sum.Hex();
}

absl::StatusOr<v1::Manifest::File> WriteOwners(const std::string& folder, const std::string& name,
                                               std::span<const uint16_t> owners,
                                               const Watch& watch) {
  RF_ASSIGN_OR_RETURN(ChecksummedFile file, ChecksummedFile::Create(folder, name));
  const StoredTensor tensor{"owners", DType::kInt32, {std::ssize(owners)}};
  RF_RETURN_IF_ERROR(file.Append(SafetensorsHeader({&tensor, 1})));
  while (!owners.empty()) {
    RF_RETURN_IF_ERROR(watch());
    const std::span<const uint16_t> piece = owners.first(std::min(kOwnersInBlock, owners.size()));
    const std::vector<int32_t> wide(piece.begin(), piece.end());
    RF_RETURN_IF_ERROR(file.Append(std::as_bytes(std::span(wide))));
    owners = owners.subspan(piece.size());
  }
  return file.Finish(watch);
}

absl::StatusOr<Policy> ReadOwners(const InputFile& file, const v1::Policy& outline) {
  RF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> tensors, FindSafetensors(file, "owners"));
  const StoredTensor& tensor = tensors.front();
  if (tensor.dtype != DType::kInt32 || tensor.shape != Shape{outline.map().rows()}) {
    return InvalidArgument(tensor.Describe(), " is not the map that the manifest describes");
  }
  std::vector<uint16_t> owners(tensor.shape[0]);
  std::vector<int32_t> wide;
  for (size_t at = 0; at < owners.size(); at += wide.size()) {
    wide.resize(std::min(kOwnersInBlock, owners.size() - at));
    RF_RETURN_IF_ERROR(
        file.ReadAt(tensor.offset + at * sizeof(int32_t), std::as_writable_bytes(std::span(wide))));
    std::copy(wide.begin(), wide.end(), owners.begin() + at);
  }
  return Policy::FromMap(outline.name(), std::move(owners), outline.partitions());
}

absl::StatusOr<SavedCheckpoint> LoadManifest(const std::string& folder) {
  const std::string path = folder + kManifestName;
  RF_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  RF_ASSIGN_OR_RETURN(const std::string sum, ReadFile(folder + kManifestSumName));
  SavedCheckpoint saved{folder, {}, SumOf(text)};
  if (!sum.starts_with(saved.xxh3)) {
    return InvalidArgument(Quote(path), " is damaged: its checksum is not that in manifest.xxh3");
  }
  RF_ASSIGN_OR_RETURN(const Field whole, Field::ParseJson(text, Quote(path)));
  RF_RETURN_IF_ERROR(whole.CheckFormat(kNewestCheckpointFormat));
  const auto parsed = google::protobuf::util::JsonStringToMessage(text, &saved.manifest);
  if (!parsed.ok()) return InvalidArgument(Quote(path), " is no manifest: ", parsed.ToString());
  for (const v1::Manifest::SavedTable& table : saved.manifest.tables()) {
    RF_RETURN_IF_ERROR(Annotate(FromProto(table.spec()).status(), Quote(path)));
  }
  return saved;
}

// The newest checkpoint of a chain that has the file of this map, and that file. Null if none has.
std::pair<const SavedCheckpoint*, const v1::Manifest::File*> FindOwners(const SavedCheckpoint* link,
                                                                        const v1::Policy& outline) {
  for (; link != nullptr; link = link->parent.get()) {
    for (const v1::Manifest::BookPolicy& saved : link->manifest.policies()) {
      if (saved.has_owners() && saved.outline().name() == outline.name() &&
          saved.outline().map().fingerprint() == outline.map().fingerprint()) {
        return {link, &saved.owners()};
      }
    }
  }
  return {nullptr, nullptr};
}

absl::StatusOr<SavedCheckpoint> LoadChain(const std::string& folder, int most_parents) {
  RF_ASSIGN_OR_RETURN(SavedCheckpoint saved, LoadManifest(folder));
  if (!saved.manifest.has_parent()) return saved;
  const v1::Manifest::Parent& wanted = saved.manifest.parent();
  const std::string context = Cat(Quote(folder), " builds on ", Quote(wanted.name()));
  if (most_parents == 0 || wanted.name().find('/') != std::string::npos)
    return InvalidArgument(context, ", which no save would have chosen");
  std::error_code ignored;
  const std::string beside =
      (std::filesystem::absolute(folder, ignored) / ".." / wanted.name()).lexically_normal();
  if (!SavedCheckpoint::IsIn(beside)) {
    return InvalidArgument(context,
                           ", which is not beside it; put that back, or use another checkpoint");
  }
  RF_ASSIGN_OR_RETURN(SavedCheckpoint parent,
                      Annotate(LoadChain(beside, most_parents - 1), context));
  if (parent.xxh3 != wanted.xxh3()) {
    return InvalidArgument(context, ", but a different checkpoint now has that name");
  }
  saved.parent = std::make_shared<const SavedCheckpoint>(std::move(parent));
  return saved;
}

absl::Status WriteManifestFiles(const std::string& folder, v1::Manifest manifest,
                                const std::vector<Policy>& policies, const SavedCheckpoint* parent,
                                const Watch& watch) {
  manifest.set_format(parent == nullptr ? 1 : kIncrementalFormat);
  for (const v1::Manifest::SavedTable& table : manifest.tables()) {
    if (table.spec().has_keyed()) manifest.set_format(kKeyedFormat);
  }
  if (parent != nullptr) {
    manifest.mutable_parent()->set_name(parent->Info().name());
    manifest.mutable_parent()->set_xxh3(parent->xxh3);
  }
  for (const Policy& policy : policies) {
    const std::string name = Cat("policy-", manifest.policies_size(), ".safetensors");
    v1::Manifest::BookPolicy& saved = *manifest.add_policies();
    *saved.mutable_outline() = ToOutline(policy);
    if (policy.kind() != Policy::Kind::kMap || FindOwners(parent, saved.outline()).first != nullptr)
      continue;
    RF_ASSIGN_OR_RETURN(*saved.mutable_owners(), WriteOwners(folder, name, policy.owners(), watch));
  }
  google::protobuf::util::JsonPrintOptions style;
  style.add_whitespace = true;
  style.preserve_proto_field_names = true;
  std::string text;
  const auto printed = google::protobuf::util::MessageToJsonString(manifest, &text, style);
  if (!printed.ok()) return Internal("cannot print the manifest: ", printed.ToString());
  RF_RETURN_IF_ERROR(WriteFile(folder + kManifestName, text));
  RF_RETURN_IF_ERROR(WriteFile(folder + kManifestSumName, SumOf(text) + "\n"));
  return SyncFolder(folder);
}

}  // namespace

absl::StatusOr<SavedCheckpoint> SavedCheckpoint::Load(const std::string& folder) {
  absl::StatusOr<SavedCheckpoint> saved = LoadChain(folder, kMostIncrements);
  return saved.ok() ? std::move(saved) : DiskFault(saved.status());
}

absl::StatusOr<SavedCheckpoint> SavedCheckpoint::LoadWithoutParent(const std::string& folder) {
  absl::StatusOr<SavedCheckpoint> saved = LoadManifest(folder);
  return saved.ok() ? std::move(saved) : DiskFault(saved.status());
}

bool SavedCheckpoint::IsIn(const std::string& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder + kManifestName, ignored) ||
         std::filesystem::exists(folder + kManifestSumName, ignored);
}

v1::CheckpointInfo SavedCheckpoint::Info() const {
  v1::CheckpointInfo info;
  info.set_name(std::filesystem::path(folder).filename().string());
  info.set_number(manifest.number());
  info.set_saved_unix_ms(manifest.saved_unix_ms());
  // The first release gave an automatic checkpoint the metadata of an earlier one.
  if (!manifest.automatic()) *info.mutable_metadata() = manifest.metadata();
  info.set_parent(manifest.parent().name());
  info.set_automatic(manifest.automatic());
  info.set_lineage(manifest.lineage());
  info.set_partitions(manifest.partitions());
  for (const v1::Manifest::SavedTable& table : manifest.tables()) {
    info.add_tables(table.spec().name());
    for (const v1::Manifest::File& part : table.parts())
      info.set_bytes(info.bytes() + part.bytes());
  }
  return info;
}

absl::Status SavedCheckpoint::CheckFiles(const Watch& watch) const {
  for (const v1::Manifest::BookPolicy& policy : manifest.policies()) {
    if (policy.has_owners()) RF_RETURN_IF_ERROR(OpenListed(folder, policy.owners()).status());
  }
  for (const v1::Manifest::SavedTable& table : manifest.tables()) {
    for (const v1::Manifest::File& part : table.parts()) {
      RF_RETURN_IF_ERROR(watch());
      RF_RETURN_IF_ERROR(
          Annotate(OpenListed(folder, part).status(), "table ", Quote(table.spec().name())));
    }
  }
  if (parent == nullptr) return absl::OkStatus();
  return Annotate(parent->CheckFiles(watch), Quote(folder), " builds on ",
                  Quote(manifest.parent().name()));
}

absl::StatusOr<std::vector<Policy>> SavedCheckpoint::ReadPolicies(const Watch& watch) const {
  std::vector<Policy> policies;
  for (const v1::Manifest::BookPolicy& saved : manifest.policies()) {
    absl::StatusOr<Policy> policy;
    if (saved.outline().has_map()) {
      const auto [link, owners] = FindOwners(this, saved.outline());
      if (link == nullptr) {
        return FailedPrecondition(Quote(folder), " lacks the map of the policy ",
                                  Quote(saved.outline().name()));
      }
      RF_ASSIGN_OR_RETURN(const InputFile file, OpenVerified(link->folder, *owners, watch));
      policy = ReadOwners(file, saved.outline());
    } else {
      policy = FromProto(saved.outline());
    }
    RF_RETURN_IF_ERROR(
        DiskFault(Annotate(policy.status(), "policy ", Quote(saved.outline().name()))));
    policies.push_back(*std::move(policy));
  }
  return policies;
}

absl::Status WriteManifest(const std::string& folder, v1::Manifest manifest,
                           const std::vector<Policy>& policies, const SavedCheckpoint* parent,
                           const Watch& watch) {
  return DiskFault(WriteManifestFiles(folder, std::move(manifest), policies, parent, watch));
}

}  // namespace rowfleet
