#include "server/checkpoint/renumbering.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/document.h"
#include "base/text_file.h"
#include "partition/id_map.h"

namespace rowfleet {
namespace {

constexpr const char* kPartitioningRecord = "/partitioning.json";
constexpr int kPartitioningRecordFormat = 1;

// Whether the saved policies that the book has too place the rows alike. Nothing if there are none.
std::optional<bool> HasSameRanges(const PartitionBook& book, const std::vector<Policy>& saved) {
  std::optional<bool> same;
  for (const Policy& policy : saved) {
    if (const absl::StatusOr<Policy> own = book.FindPolicy(policy.name()); own.ok())
      same = same.value_or(true) && own->fingerprint() == policy.fingerprint();
  }
  return same;
}

}  // namespace

absl::Status WritePartitioningRecord(const std::string& folder,
                                     const std::optional<ServedGraph>& graph) {
  if (!graph) return absl::OkStatus();
  const nlohmann::json record = {{"format", kPartitioningRecordFormat},
                                 {"part_config", graph->part_config},
                                 {"numbering", graph->numbering}};
  return WriteFile(folder + kPartitioningRecord,
                   record.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

absl::StatusOr<ServedGraph> ReadPartitioningRecord(const std::string& folder) {
  ServedGraph graph;
  if (std::error_code absent; !std::filesystem::exists(folder + kPartitioningRecord, absent))
    return graph;
  RF_ASSIGN_OR_RETURN(const Field record, Field::Load("file", folder + kPartitioningRecord));
  RF_RETURN_IF_ERROR(record.CheckFormat(kPartitioningRecordFormat));
  RF_RETURN_IF_ERROR(record.Read("part_config", graph.part_config));
  RF_RETURN_IF_ERROR(record.Read("numbering", graph.numbering));
  return graph;
}

absl::StatusOr<std::optional<Renumberer>> Renumberer::For(const SavedCheckpoint& saved,
                                                          const std::vector<Policy>& saved_policies,
                                                          const std::optional<ServedGraph>& graph,
                                                          const std::optional<PartitionBook>& book,
                                                          const RestoredGraph& restored) {
  if (!graph || !book) return std::nullopt;
  RF_ASSIGN_OR_RETURN(const ServedGraph then, ReadPartitioningRecord(saved.folder));
  const std::optional<bool> has_same_ranges = HasSameRanges(*book, saved_policies);
  const bool is_known = !then.part_config.empty();
  if (!has_same_ranges || (*has_same_ranges && (is_known ? then.numbering == graph->numbering
                                                         : restored.part_config.empty()))) {
    return std::nullopt;
  }
  const std::string path = restored.part_config.empty() ? then.part_config : restored.part_config;
  absl::StatusOr<PartConfig> before =
      path.empty() ? NotFound("it does not say which") : PartConfig::Load(path);
  if (before.ok() && (!HasSameRanges(before->book, saved_policies).value_or(false) ||
                      (is_known && before->numbering != then.numbering))) {
    before = FailedPrecondition(Quote(path), " is not that one");
  }
  if (!before.ok()) {
    return FailedPrecondition("the checkpoint is of another partitioning than the fleet's, and ",
                              before.status().message(),
                              "; name its JSON with --restore-part-config");
  }
  RF_ASSIGN_OR_RETURN(PartConfig now, PartConfig::Load(graph->part_config));
  if (now.numbering != graph->numbering)
    return FailedPrecondition(Quote(graph->part_config), " has changed since the server started");
  return Renumberer(*std::move(before), std::move(now), restored.table_types);
}

absl::StatusOr<std::string> Renumberer::TypeOf(const TableSpec& spec) const {
  if (now_.book.FindPolicy(spec.policy).ok()) return spec.policy;
  if (const auto given = table_types_.find(spec.name); given != table_types_.end())
    return given->second == "none" ? "" : given->second;
  for (const Policy& type : now_.book.policies()) {
    if (type.rows() != spec.shape[0]) continue;
    return FailedPrecondition("it has a row for each id of ", Quote(type.name()), ", but not that ",
                              "policy; if those are its ids pass --restore-ids ",
                              Quote(Cat(spec.name, "=", type.name())), ", and otherwise ",
                              Quote(Cat(spec.name, "=none")));
  }
  return "";
}

absl::StatusOr<const std::vector<int64_t>*> Renumberer::SavedIdsOf(const TableSpec& spec) {
  RF_ASSIGN_OR_RETURN(const std::string type, TypeOf(spec));
  if (type.empty()) return nullptr;
  if (type != matched_type_) {
    RF_ASSIGN_OR_RETURN(saved_ids_,
                        Annotate(MatchIds(before_, now_, type), Quote(before_.path), " and ",
                                 Quote(now_.path), " differ in ", Quote(type)));
    matched_type_ = type;
  }
  if (std::ssize(saved_ids_) == spec.shape[0]) return &saved_ids_;
  return InvalidArgument("it has ", spec.shape[0], " rows, and ", Quote(type), " ",
                         saved_ids_.size());
}

}  // namespace rowfleet
