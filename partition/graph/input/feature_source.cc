#include "partition/graph/input/feature_source.h"

#include <algorithm>
#include <set>

#include "partition/graph/input/column_roles.h"
#include "partition/graph/input/edge_columns.h"
#include "partition/graph/input/users_file.h"

namespace rowfleet {
namespace {

// pandas puts an index with no name first in a CSV file, and last in Parquet.
bool IsIndex(const DelimitedFile& text, size_t column) {
  return text.has_header() && RoleOfColumn(text.NameOf(column)) == ColumnRole::kIndex &&
         (column == 0 || text.NameOf(column) == "__index_level_0__");
}

// Titles and descriptions are no classes.
bool IsFreeText(const DelimitedFile& text, size_t column) {
  std::set<std::string> distinct;
  for (const DelimitedFile::Row& row : text.sample()) {
    if (column < row.size()) distinct.insert(row[column]);
  }
  return text.sample().size() >= 50 && 4 * distinct.size() > 3 * text.sample().size();
}

}  // namespace

absl::StatusOr<FeatureSource> FeatureSource::Open(const FeatureFile& file, PartitionJob& job) {
  FeatureSource source(file, job);
  RF_ASSIGN_OR_RETURN(UsersFile opened, UsersFile::Open(file.path, file.name, job.scratch));
  if (opened.is_text()) {
    RF_ASSIGN_OR_RETURN(source.text_,
                        Annotate(DelimitedFile::Open(opened.text_path, file.layout.header,
                                                     DelimitedFile::Use::kFeatures),
                                 Quote(file.path)));
    return source;
  }
  if (!file.layout.columns.empty() || !file.layout.key.empty())
    return InvalidArgument(Quote(file.path), " is an array, and --columns and --key are for text");
  source.tensors_ = std::move(opened.tensors);
  for (const StoredTensor& tensor : source.tensors_) {
    if (tensor.shape.empty())
      return InvalidArgument(tensor.Describe(), " is one number, and has no rows");
  }
  source.rows_ = source.tensors_[0].shape[0];
  return source;
}

std::string FeatureSource::Describe() const {
  return text_ ? Quote(file_.path) : tensors_[0].Describe();
}

absl::Status FeatureSource::CountRows(int64_t expected) {
  if (!text_) return absl::OkStatus();
  RF_ASSIGN_OR_RETURN(rows_, text_->ForEachRow([](Cells) { return absl::OkStatus(); }));
  if (text_->may_have_header() && rows_ == expected + 1) {
    text_->TakeFirstRowAsHeader();
    --rows_;
    job_->Note(file_.path, "took its first line for a header, as it has one line too many");
  }
  return absl::OkStatus();
}

absl::Status FeatureSource::CheckEnds(const RecordFile<Edge>& edges, const NodeSet& sources,
                                      const NodeSet& targets) const {
  if (!text_) return absl::OkStatus();
  const std::vector<size_t> from = ColumnsOfRole(*text_, ColumnRole::kSource);
  const std::vector<size_t> to = ColumnsOfRole(*text_, ColumnRole::kTarget);
  if (from.size() != 1 || to.size() != 1 || rows_ != edges.size()) return absl::OkStatus();
  constexpr int64_t kBlock = RecordFile<Edge>::kBlock;
  std::vector<Edge> block;
  int64_t place = 0;
  const auto check = [&](Cells cells) {
    if (place % kBlock == 0) {
      block.resize(std::clamp<int64_t>(edges.size() - place, 1, kBlock));
      RF_RETURN_IF_ERROR(edges.Read(place, block));
    }
    const Edge edge = block[place++ % kBlock % block.size()];
    if (sources.Find(CellAt(cells, from[0])) == edge.source &&
        targets.Find(CellAt(cells, to[0])) == edge.target) {
      return absl::OkStatus();
    }
    return InvalidArgument("its ends are not those of edge ", place, " of the list; put the ",
                           "features in the list's order, or make this file the list");
  };
  return text_->ForEachRow(check).status();
}

absl::Status FeatureSource::MatchEdges(const RecordFile<Edge>& edges, const NodeSet& sources,
                                       const NodeSet& targets) {
  RF_RETURN_IF_ERROR(Annotate(CountRows(edges.size()), Quote(file_.path)));
  return Annotate(CheckEnds(edges, sources, targets), Quote(file_.path));
}

// Whether the column has each node that an edge has, and no id twice.
absl::StatusOr<bool> FeatureSource::ListsAllNodes(size_t column, const NodeSet& nodes) const {
  NodeSet listed(*job_, false);
  int64_t known = 0;
  const absl::StatusOr<int64_t> rows = text_.value().ForEachRow([&](Cells cells) {
    const std::optional<int64_t> id = nodes.Find(CellAt(cells, column));
    if (!id) return nodes.is_named() ? absl::OkStatus() : absl::CancelledError();
    if (listed.Has(*id)) return absl::CancelledError();
    known += nodes.Has(*id) ? 1 : 0;
    return listed.Add(*id);
  });
  if (absl::IsCancelled(rows.status())) return false;
  RF_RETURN_IF_ERROR(rows.status());
  return known == nodes.occurring() && known > 0;
}

absl::Status FeatureSource::FindKey(const NodeSet& nodes) {
  const DelimitedFile& text = text_.value();
  if (file_.layout.key == "none") return absl::OkStatus();
  if (!file_.layout.key.empty()) {
    RF_ASSIGN_OR_RETURN(key_, text.FindColumn(file_.layout.key));
    return absl::OkStatus();
  }
  if (text.width() < 2) return absl::OkStatus();
  std::vector<size_t> candidates;
  std::optional<size_t> likely;  // It is the key even if it lacks some nodes.
  for (size_t column = 0; text.has_header() && column < text.width(); ++column) {
    const std::string name = text.NameOf(column);
    const ColumnRole role = RoleOfColumn(name);
    if (!nodes.is_named() && text.KindOf(column) != CellKind::kNumber) continue;
    if (!file_.type.empty() && StemOfColumn(name) == StemOfColumn(file_.type)) {
      key_ = column;
      return absl::OkStatus();
    }
    if (role != ColumnRole::kId && role != ColumnRole::kPerson && role != ColumnRole::kThing &&
        !NamesAnId(name)) {
      continue;
    }
    candidates.push_back(column);
    if (!likely && (role == ColumnRole::kId || column == (IsIndex(text, 0) ? 1 : 0)))
      likely = column;
  }
  const size_t last = text.width() - 1;
  if (!likely && !IsIndex(text, 0) && !IsIndex(text, last)) candidates.push_back(0);
  for (const size_t column : candidates) {
    if (key_ || (likely && candidates.size() == 1)) break;
    RF_ASSIGN_OR_RETURN(const bool lists_all, ListsAllNodes(column, nodes));
    if (lists_all) key_ = column;
  }
  for (const size_t column : {size_t{0}, last}) {
    if (!likely && IsIndex(text, column)) likely = column;
  }
  if (!likely && nodes.is_named() && text.KindOf(0) == CellKind::kText) likely = 0;
  if (!key_) key_ = likely;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> FeatureSource::AddKeys(NodeSet& nodes) {
  DelimitedFile& text = text_.value();
  const size_t key = key_.value();
  if (text.may_have_header()) {
    const std::optional<int64_t> first = nodes.Find(text.sample()[0][key]);
    if (!first || !nodes.Has(*first)) {
      return InvalidArgument(
          "no edge has ", Quote(text.sample()[0][key]), ", which is in its first ",
          "line; pass --header yes to skip that, or --header no if it is a node");
    }
  }
  const int64_t before = nodes.occurring();
  std::vector<int64_t> named;
  std::string last_added;
  RF_ASSIGN_OR_RETURN(rows_, text.ForEachRow([&](Cells cells) {
    RF_ASSIGN_OR_RETURN(const int64_t id, nodes.Parse(CellAt(cells, key)));
    if (nodes.is_named()) named.push_back(id);
    if (!nodes.Has(id)) last_added = CellAt(cells, key);
    return nodes.Add(id);
  }));
  const int64_t added = nodes.occurring() - before;
  if (added == rows_ && before > 0) {
    return InvalidArgument("no edge has any of the nodes in ", text.Describe(key),
                           "; name the column of nodes with --key, or pass --key none");
  }
  job_->Note(file_.path, "joined its rows by ", text.Describe(key),
             added == 0 ? ""
                        : Cat(", which adds ", added, " nodes with no edges, such as ",
                              Quote(last_added)));
  return named;
}

absl::StatusOr<std::vector<int64_t>> FeatureSource::MatchNodes(NodeSet& nodes) {
  if (text_) RF_RETURN_IF_ERROR(Annotate(FindKey(nodes), Quote(file_.path)));
  if (key_) return Annotate(AddKeys(nodes), Quote(file_.path));
  const bool by_count = nodes.is_named() || job_->options.sparse_ids || nodes.lowest() == 1;
  const int64_t expected =
      by_count ? nodes.occurring() : std::min(nodes.highest(), INT64_MAX - 2) + 1;
  RF_RETURN_IF_ERROR(
      Annotate(CountRows(job_->options.nodes.value_or(expected)), Quote(file_.path)));
  if (text_) job_->Note(file_.path, "took its rows in the order of the nodes");
  return std::vector<int64_t>();
}

// Columns of numbers make one matrix. Each other column, and each that is given a name, stands
// alone.
absl::StatusOr<std::vector<ColumnGroup>> FeatureSource::GroupColumns(bool of_edges) const {
  const DelimitedFile& text = text_.value();
  const std::string name = file_.name.empty() ? StemOf(file_.path) : file_.name;
  ColumnGroup numbers{name};
  std::vector<ColumnGroup> groups;
  const auto add = [&](size_t column) {
    const bool is_label =
        text.has_header() && RoleOfColumn(text.NameOf(column)) == ColumnRole::kLabel;
    if (text.KindOf(column) == CellKind::kNumber && !is_label)
      return numbers.columns.push_back(column);
    const std::string own = FeatureNameOf(text, column);
    groups.push_back({own.empty() ? Cat(name, "_", column + 1) : own, {column}});
  };
  size_t renamed = 0;
  for (const std::string& wanted : file_.layout.columns) {
    RF_ASSIGN_OR_RETURN(const NamedColumn found, FindNamedColumn(text, wanted));
    if (text.FindColumn(wanted).ok()) {
      add(found.column);
    } else {
      groups.push_back({found.name, {found.column}});
      ++renamed;
    }
  }
  for (size_t column = 0; file_.layout.columns.empty() && column < text.width(); ++column) {
    if (column == key_) continue;
    const ColumnRole role =
        text.has_header() ? RoleOfColumn(text.NameOf(column)) : ColumnRole::kUnknown;
    const bool is_end = of_edges && (role == ColumnRole::kSource || role == ColumnRole::kTarget);
    if (text.width() > (key_ ? 2 : 1) &&
        (is_end || IsIndex(text, column) ||
         (text.KindOf(column) == CellKind::kText && IsFreeText(text, column)))) {
      job_->Note(file_.path, "skipped ", text.Describe(column), "; --columns can take it");
    } else {
      add(column);
    }
  }
  if (!numbers.columns.empty()) groups.push_back(std::move(numbers));
  if (groups.empty()) return InvalidArgument("it has no column of values");
  if (groups.size() == 1 && renamed == 0) groups[0].name = name;
  std::ranges::sort(groups, {}, [](const ColumnGroup& group) { return group.columns.back(); });
  return groups;
}

absl::StatusOr<std::vector<Feature>> FeatureSource::Read(const NodeSet* nodes, int64_t rows) const {
  if (!text_) {
    std::vector<Feature> features;
    for (const StoredTensor& tensor : tensors_) {
      const std::string name = file_.name.empty() ? tensor.name : file_.name;
      features.push_back({name.empty() ? StemOf(file_.path) : name, tensor});
    }
    return features;
  }
  for (const std::string& title : text_->titles()) job_->Note(file_.path, "skipped ", Quote(title));
  if (!text_->counts().empty()) job_->Note(file_.path, "skipped a first line of counts");
  RF_ASSIGN_OR_RETURN(std::vector<ColumnGroup> groups,
                      Annotate(GroupColumns(nodes == nullptr), Quote(file_.path)));
  TextFeatures request{*text_, file_.path, std::move(groups), rows};
  if (key_ && nodes != nullptr) {
    request.row_of = [nodes, key = *key_](Cells cells) -> absl::StatusOr<int64_t> {
      const std::optional<int64_t> id = nodes->Find(CellAt(cells, key));
      if (!id) return Aborted("it has changed since it was opened");
      return nodes->NumberOf(*id);
    };
  }
  return Annotate(request.Convert(*job_), Quote(file_.path));
}

}  // namespace rowfleet
