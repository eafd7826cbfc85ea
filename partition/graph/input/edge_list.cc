#include "partition/graph/input/edge_list.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "partition/graph/input/edge_array.h"
#include "partition/part_config.h"

namespace rowfleet {
namespace {

bool AreAllNumbers(Cells cells) {
  return std::ranges::all_of(cells, [](auto cell) { return cell.empty() || ParseNumber(cell); });
}

// Whether an end's ids are nearly all of those from 0 or 1 up to its highest.
bool IsNumberedDensely(const NodeSet& end) {
  return end.lowest() <= 1 && end.occurring() >= 0.95 * end.highest();
}

}  // namespace

absl::StatusOr<EdgeList> EdgeList::Open(const EdgeFile& file, PartitionJob& job) {
  EdgeList list(file, job);
  absl::StatusOr<UsersFile> opened = UsersFile::Open(file.path, "edge_index", job.scratch);
  if (absl::IsNotFound(opened.status())) {
    absl::StatusOr<UsersFile> other = UsersFile::Open(file.path, "edges", job.scratch);
    if (other.ok()) opened = std::move(other);
  }
  RF_RETURN_IF_ERROR(opened.status());
  if (opened->is_text()) {
    RF_RETURN_IF_ERROR(Annotate(list.OpenText(opened->text_path), "edge list ", Quote(file.path)));
  } else if (!file.layout.columns.empty()) {
    return InvalidArgument(Quote(file.path), " is an array, and --columns is for text");
  } else {
    list.array_ = opened->tensors[0];
  }
  return list;
}

absl::Status EdgeList::OpenText(const std::string& path) {
  RF_ASSIGN_OR_RETURN(DelimitedFile text,
                      DelimitedFile::Open(path, file_.layout.header, DelimitedFile::Use::kEdges));
  RF_ASSIGN_OR_RETURN(columns_, EdgeColumns::Choose(text, file_.layout.columns));
  text_ = std::move(text);
  return text_->is_matrix_market() ? OpenMatrixMarket() : absl::OkStatus();
}

absl::Status EdgeList::OpenMatrixMarket() {
  const DelimitedFile& text = text_.value();
  const std::string banner = absl::AsciiStrToLower(text.comments()[0]);
  const std::vector<int64_t>& sizes = text.counts();
  if (absl::StrContains(banner, " array") || sizes.size() != 3 || std::ranges::min(sizes) < 0) {
    return InvalidArgument("a Matrix Market file of edges has the format \"coordinate\", and ",
                           "starts with its numbers of rows, columns and entries");
  }
  matrix_ = {sizes[0], sizes[1],
             absl::StrContains(banner, "symmetric") || absl::StrContains(banner, "hermitian")};
  if (!columns_.were_asked_for && text.width() == 3 && !absl::StrContains(banner, "skew"))
    columns_.features = {{"weight", 2}};
  return absl::OkStatus();
}

bool EdgeList::HasNames(size_t column) const {
  if (!text_ || matrix_) return false;
  size_t names = 0;
  for (const DelimitedFile::Row& row : text_->sample()) {
    if (column >= row.size()) continue;
    // Python writes no number so.
    if (text_->is_exact() && row[column].starts_with('0') && row[column].size() > 1 &&
        ParseInteger(row[column])) {
      return true;
    }
    if (!NodeSet::NeedsNames(row[column])) continue;
    if (std::ranges::all_of(row[column], absl::ascii_isdigit)) return true;
    ++names;
  }
  // A few words among numbers are more likely mistakes.
  return job_->options.named_nodes || 2 * names > text_->sample().size();
}

absl::Status EdgeList::ReadText(NodeSet& sources, NodeSet& targets, RecordFile<Edge>& edges) const {
  const DelimitedFile& text = text_.value();
  const size_t needed = std::max(columns_.source, columns_.target) + 1;
  const bool is_spaced = text.separator() == " ";
  size_t first_width = 0;  // Of the first edge's line, if that has only numbers.
  const auto read_edge = [&](Cells cells) {
    if (cells.size() < needed) {
      return InvalidArgument("an edge is two node ids, and the line ends after ",
                             Quote(CellAt(cells, cells.size() - 1)));
    }
    if (edges.size() == 0 && AreAllNumbers(cells))
      first_width = is_spaced ? cells.size() : std::min(cells.size(), text.width());
    // Text in a later column may have any number of words.
    if ((is_spaced ? cells.size() != first_width : cells.size() < first_width) && first_width > 0 &&
        AreAllNumbers(cells)) {
      return InvalidArgument("it has ", cells.size(), " numbers, and the first edge's line has ",
                             first_width, "; is the file cut short, or a list of neighbours?");
    }
    if ((sources.is_named() || targets.is_named()) && cells.size() > text.width() &&
        !cells[text.width()].empty() && !cells.back().ends_with('}') && needed == text.width()) {
      return InvalidArgument("it has ", cells.size(), " cells, and most lines have ", text.width(),
                             "; put a name that has the separator in quotes");
    }
    RF_ASSIGN_OR_RETURN(const int64_t source, sources.Parse(cells[columns_.source]));
    RF_ASSIGN_OR_RETURN(const int64_t target, targets.Parse(cells[columns_.target]));
    edges.Append({source, target});
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(text.ForEachRow(read_edge, job_->BeginStep("reading the edges")).status());
  RF_RETURN_IF_ERROR(edges.Flush());
  constexpr size_t kMostColumnsOfTwoLines = 8;
  if (edges.size() == 2 && !text.has_header() && first_width > kMostColumnsOfTwoLines)
    return InvalidArgument("it has 2 lines of ", first_width, " numbers; write an edge to a line");
  return CheckFirstLine(edges, sources, targets);
}

// Only the whole file shows whether its first line is an edge, a header, or a line of counts.
absl::Status EdgeList::CheckFirstLine(const RecordFile<Edge>& edges, const NodeSet& sources,
                                      const NodeSet& targets) const {
  const DelimitedFile& text = text_.value();
  const std::vector<int64_t>& counts = text.counts();
  if (matrix_ && counts[2] != edges.size())
    return InvalidArgument("it declares ", counts[2], " entries, and has ", edges.size());
  if (matrix_ || file_.layout.header || text.has_header() || edges.size() == 0)
    return absl::OkStatus();

  std::optional<Edge> first;
  int64_t highest = 0;  // Of the other lines.
  bool recurs = false;
  RF_RETURN_IF_ERROR(edges.ForEach([&](const Edge& edge) {
    if (!first) return static_cast<void>(first = edge);
    highest = std::max({highest, edge.source, edge.target});
    recurs |=
        edge.source == first->source || edge.target == first->target ||
        (&sources == &targets && (edge.source == first->target || edge.target == first->source));
  }));
  const auto [source, target] = first.value_or(Edge{});
  const std::string line = Quote(absl::StrJoin(text.sample()[0], text.separator()));
  constexpr const char* kSayWhich =
      "; pass --header yes to skip it, or --header no if it is an edge";
  if (!counts.empty()) {
    const bool bounds_ids = std::ranges::max(counts) >= std::max({highest, source, target});
    const bool counts_edges = std::ranges::count(counts, edges.size()) > 0;
    if (counts.size() == 1
            ? bounds_ids || counts_edges
            : counts_edges && std::max(counts[0], counts[1]) >= highest && edges.size() > 1) {
      job_->Note(file_.path, "skipped the counts ", Quote(absl::StrJoin(counts, " ")));
      return absl::OkStatus();
    }
    return InvalidArgument("its first line has ", counts.size(), " numbers, and others have ",
                           text.width(), ", and those are not its counts of nodes and edges",
                           kSayWhich);
  }
  if (sources.is_named() || targets.is_named()) {
    if (recurs || !text.may_have_header() || edges.size() == 1) return absl::OkStatus();
    return InvalidArgument("the names in its first line, ", line, ", are in no other", kSayWhich);
  }
  const int64_t others = edges.size() - 1;
  if (others > 2 &&
      ((target == others && source >= highest) || (source == others && target >= highest)))
    return InvalidArgument("its first line, ", line, ", could count its nodes and edges",
                           kSayWhich);
  if (text.may_have_header()) {
    job_->Note(file_.path, "read its first line, ", line,
               ", as an edge; if that is a header of pandas, pass --header yes");
  }
  return absl::OkStatus();
}

void EdgeList::NoteLayout(const NodeSet& sources, const NodeSet& targets) const {
  const DelimitedFile& text = text_.value();
  const auto kind = [](const NodeSet& nodes) { return nodes.is_named() ? "names" : "integers"; };
  job_->Note(file_.path, "sources are ", kind(sources), " in ", text.Describe(columns_.source),
             ", and targets ", kind(targets), " in ", text.Describe(columns_.target));
  for (const std::string& title : text.titles()) job_->Note(file_.path, "skipped ", Quote(title));
  if (!text.comments().empty())
    job_->Note(file_.path, "skipped the comments at its top, such as ", Quote(text.comments()[0]));
  std::vector<std::string> skipped;
  for (size_t column = 0; column < text.width(); ++column) {
    if (column != columns_.source && column != columns_.target &&
        std::ranges::count(columns_.features, column, &NamedColumn::column) == 0) {
      skipped.push_back(text.Describe(column));
    }
  }
  if (!skipped.empty()) {
    job_->Note(file_.path, "skipped ", absl::StrJoin(skipped, ", "),
               "; --columns SOURCE,TARGET,NAME=COLUMN makes an edge feature of one");
  }
}

absl::StatusOr<RecordFile<Edge>> EdgeList::Read(NodeSet& sources, NodeSet& targets) const {
  RF_ASSIGN_OR_RETURN(RecordFile<Edge> edges, RecordFile<Edge>::Create(job_->scratch));
  absl::Status status;
  if (text_) {
    NoteLayout(sources, targets);
    status = ReadText(sources, targets, edges);
  } else if (sources.is_named() || targets.is_named()) {
    status = InvalidArgument("it has numbers, and another file has names for the same nodes");
  } else {
    status = ReadEdgeArray(array_, edges, job_->BeginStep("reading the edges"));
  }
  RF_RETURN_IF_ERROR(Annotate(status, "edge list ", Quote(file_.path)));
  return edges;
}

absl::Status EdgeList::CheckIsOfOneType(const RecordFile<Edge>& edges, const NodeSet& nodes) const {
  if (!text_) return absl::OkStatus();
  const auto refusal = [&](const std::string& why, const std::string& type) {
    return InvalidArgument("edge list ", Quote(file_.path), ": ", why, "; pass --edges ", type,
                           "=FILE for two types of node, or --edges ", kDefaultEdgeType,
                           "=FILE for one");
  };
  if (matrix_) {
    if (matrix_->rows == matrix_->columns) return absl::OkStatus();
    return refusal("its matrix is not square", "row:to:column");
  }
  const std::optional<std::string> suggested = SuggestEdgeType(*text_, columns_);
  const bool may_be_dense = !nodes.is_named() && IsNumberedDensely(nodes);
  if (!suggested && !may_be_dense) return absl::OkStatus();

  NodeSet sources(*job_, false);
  NodeSet targets(*job_, false);
  for (NodeSet* end : {&sources, &targets})
    end->ExpectIdsBelow(std::min(nodes.highest(), 8 * edges.size()) + 1);
  bool overlap = false;
  bool has_loop = false;
  const auto add_ends = [&](int64_t /*first*/, std::span<const Edge> block) {
    for (const auto [source, target] : block) {
      RF_RETURN_IF_ERROR(sources.Add(source));
      RF_RETURN_IF_ERROR(targets.Add(target));
      overlap = overlap || sources.Has(target) || targets.Has(source);
      has_loop |= source == target;
    }
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(edges.ForEachBlock(add_ends));
  if (!overlap) return absl::OkStatus();
  if (suggested)
    return refusal("its two ends seem to be different things that share ids", *suggested);
  const auto [fewer, more] = std::minmax({sources.highest(), targets.highest()});
  if (!IsNumberedDensely(sources) || !IsNumberedDensely(targets) || more - fewer <= 1 + more / 20)
    return absl::OkStatus();
  const std::string why =
      Cat("its sources are numbered up to ", sources.highest(), " and its targets up to ",
          targets.highest(), ", as users and items are");
  // A crawl or a tree is numbered so too, but has no ratings, and no loops by coincidence.
  if (has_loop && text_->width() > 2 && StemOfColumn(text_->NameOf(columns_.source)).empty())
    return refusal(why, "user:to:item");
  job_->Note(file_.path, why,
             ", and were read as one type; for two, pass --edges user:to:item=FILE");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Edge>> ReadEdgeList(const std::string& path) {
  const GraphPartitionOptions options;
  PartitionJob job{options, Scratch(Cat(GetEnv("TMPDIR").value_or("/tmp"), "/rowfleet-",
                                        absl::Hex(RandomId())))};
  const auto read = [&]() -> absl::StatusOr<std::vector<Edge>> {
    RF_ASSIGN_OR_RETURN(const EdgeList list, EdgeList::Open({path}, job));
    NodeSet nodes(job, list.SourcesAreNames() || list.TargetsAreNames());
    RF_ASSIGN_OR_RETURN(const RecordFile<Edge> stored, list.Read(nodes, nodes));
    RF_RETURN_IF_ERROR(CheckSpareMemory(stored.size() * sizeof(Edge)));
    std::vector<Edge> edges(stored.size());
    RF_RETURN_IF_ERROR(stored.Read(0, edges));
    return edges;
  };
  absl::StatusOr<std::vector<Edge>> edges = read();
  if (edges.ok()) return edges;
  // The caller has none of the flags that the advice at the end of a message may name.
  const absl::Status status = job.scratch.WithUsersNames(edges.status());
  const absl::string_view message = status.message();
  const size_t advice = message.rfind("; ");
  const bool names_flag = message.find(" --", advice) != absl::string_view::npos;
  return absl::Status(status.code(), names_flag ? message.substr(0, advice) : message);
}

}  // namespace rowfleet
