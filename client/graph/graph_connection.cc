#include "client/graph/graph_connection.h"

#include "base/status.h"
#include "net/wire/features.h"
#include "net/wire/table_codec.h"
#include "partition/router.h"
#include "sampling/graph_query.h"

namespace rowfleet {
namespace {

using v1::GraphRequest;

// A server works on one piece while the last is on its way.
constexpr size_t kGraphPieceIds = 1 << 15;

// The part of a query that one request carries.
struct QueryPiece {
  GraphQuery& query;
  std::vector<Position> positions;
  std::vector<int64_t> input = {};
  Inquiry inquiry = {};

  bool AnswerFrom(const Segment& segment) {
    const absl::StatusOr<GraphIndex> index = GraphIndex::Open({segment.data(), segment.bytes()});
    if (!index.ok()) return false;
    absl::StatusOr<GraphAnswer> answer = AnswerGraphQuery(*index, query.request, input);
    if (!answer.ok()) return false;
    const std::span<const std::byte> head = std::as_bytes(std::span(answer->head));
    const size_t edges = answer->edges ? answer->edges->remaining() : 0;
    std::vector<std::byte>& out = inquiry.replies[*inquiry.only_partition].rows;
    out.resize(head.size() + edges * sizeof(SampledEdge));
    std::ranges::copy(head, out.begin());
    if (edges > 0) answer->edges->Draw({reinterpret_cast<SampledEdge*>(&out[head.size()]), edges});
    return true;
  }

  // Gives each id of the query its share of the reply.
  absl::Status Distribute() {
    const std::vector<std::byte>& reply =
        query.replies.emplace_back(std::move(inquiry.replies[*inquiry.only_partition].rows));
    std::span rest(reinterpret_cast<const int64_t*>(reply.data()), reply.size() / sizeof(int64_t));
    const auto take = [&](size_t count, std::span<const int64_t>& taken) {
      if (count > rest.size()) return false;
      taken = rest.first(count);
      rest = rest.subspan(count);
      return true;
    };
    const GraphRequest::Query kind = query.request.query();
    const size_t width = kind == GraphRequest::QUERY_COUNT ? 1 : 2;
    std::span<const int64_t> counts;
    bool fits = kind != GraphRequest::QUERY_SAMPLE || take(positions.size(), counts);
    for (size_t i = 0; fits && i < positions.size(); ++i)
      fits = take(counts.empty() ? width : width * counts[i], query.answers[positions[i]]);
    if (fits && rest.empty()) return absl::OkStatus();
    return Internal("a server sent ", reply.size(), " bytes for ", positions.size(), " ids");
  }
};

const Policy& PolicyOfIds(const GraphSchema& schema, const GraphRequest& request, bool outgoing) {
  const GraphSchema::Relation& type = schema.edge_types[request.edge_type()];
  return request.query() == GraphRequest::QUERY_ENDS ? type.policy
                                                     : schema.node_types[type.Expanded(outgoing)];
}

}  // namespace

absl::StatusOr<std::unique_ptr<GraphConnection>> GraphConnection::Open(
    std::shared_ptr<ClientCore> client) {
  std::unique_ptr<GraphConnection> graph(new GraphConnection(std::move(client)));
  const auto described = graph->AskEveryPartition(GraphRequest::QUERY_DESCRIBE, {});
  // An older server takes the query for one on a table, so it cannot say what it lacks.
  if (absl::IsNotFound(described.status()))
    RF_RETURN_IF_ERROR(graph->client_->control().RequireFeature(kGraphFeature));
  RF_RETURN_IF_ERROR(described.status());
  const v1::GraphReply& first = described->front();
  std::vector<Policy> policies;
  for (const auto* types : {&first.node_types(), &first.edge_types()}) {
    for (const v1::Policy& type : *types) {
      RF_ASSIGN_OR_RETURN(const Policy policy, FromProto(type));
      policies.push_back(policy);
    }
  }
  graph->name_ = first.name();
  RF_ASSIGN_OR_RETURN(graph->schema_, GraphSchema::Of(policies));
  RF_RETURN_IF_ERROR(graph->Index({}).status());
  return graph;
}

absl::StatusOr<std::shared_ptr<const TableHandle>> GraphConnection::MakeHandle(TableId id) const {
  RF_ASSIGN_OR_RETURN(Policy policy, Policy::Range(0, client_->fleet().partitions()));
  return std::make_shared<const TableHandle>(
      TableHandle{.generation = client_->session().generation(),
                  .id = id,
                  .dtype = DType::kInt64,
                  .shape = {0},
                  .row_elements = 1,
                  .policy = std::move(policy)});
}

absl::StatusOr<std::vector<v1::GraphReply>> GraphConnection::AskEveryPartition(
    GraphRequest::Query query, const v1::GraphIndexKey& key) const {
  Inquiry inquiry;
  inquiry.header.mutable_graph()->set_query(query);
  *inquiry.header.mutable_graph()->mutable_index() = key;
  RF_ASSIGN_OR_RETURN(std::shared_ptr<const TableHandle> handle, MakeHandle({}));
  Operation operation = Operation::Inquire(Operation::Kind::kGraph, std::move(handle), inquiry);
  RF_RETURN_IF_ERROR(client_->Run({&operation, 1}));
  std::vector<v1::GraphReply> replies;
  replies.reserve(inquiry.replies.size());
  for (const Inquiry::Reply& reply : inquiry.replies) replies.push_back(reply.header.graph());
  return replies;
}

absl::StatusOr<OpenIndex> GraphConnection::Index(v1::GraphIndexKey key) {
  const std::string name = key.SerializeAsString();
  const bool is_plain = key.order() == v1::GraphIndexKey::ORDER_NONE;
  if (!is_plain) {
    v1::GraphIndexKey plain;
    plain.set_outgoing(key.outgoing());
    RF_RETURN_IF_ERROR(Index(plain).status());
    RF_ASSIGN_OR_RETURN(const auto shares, AskEveryPartition(GraphRequest::QUERY_VERSION, key));
    for (const v1::GraphReply& share : shares) key.set_version(key.version() + share.version());
  }
  {
    MutexLock lock(mutex_);
    const auto found = indexes_.find(name);
    if (found != indexes_.end() && found->second.key.version() == key.version())
      return found->second;
  }
  RF_ASSIGN_OR_RETURN(const auto opened, AskEveryPartition(GraphRequest::QUERY_OPEN, key));
  OpenIndex index{key};
  RF_ASSIGN_OR_RETURN(index.handle, MakeHandle(TableId{opened[0].segment()}));
  int64_t missing = 0;
  for (const GraphSchema::Relation& type : schema_.edge_types) missing += type.policy.rows();
  for (const v1::GraphReply& partition : opened) {
    index.segment_bytes.push_back(partition.segment_bytes());
    missing -= partition.edges();
  }
  if (missing != 0) {
    return FailedPrecondition("the parts' files lack ", missing, " of the edges that leave them;",
                              " `rowfleet partition` and DGL's partition_graph write those too");
  }
  if (is_plain) {
    RF_RETURN_IF_ERROR(
        client_->control().RequireFeature(key.outgoing() ? kOutgoingEdges : kGraphFeature));
  }
  MutexLock lock(mutex_);
  return indexes_[name] = std::move(index);
}

absl::Status GraphConnection::Ask(const OpenIndex& index, std::span<GraphQuery> queries) const {
  std::deque<QueryPiece> pieces;
  std::vector<Operation> operations;
  for (GraphQuery& query : queries) {
    query.answers.assign(query.columns[0].size(), {});
    query.replies.clear();
    const std::vector<std::vector<Position>> split =
        Router(PolicyOfIds(schema_, query.request, index.key.outgoing())).Split(query.columns[0]);
    for (int partition = 0; partition < std::ssize(split); ++partition) {
      for (std::span rest(split[partition]); !rest.empty();) {
        const std::span some = rest.first(std::min(rest.size(), kGraphPieceIds));
        rest = rest.subspan(some.size());
        QueryPiece& piece = pieces.emplace_back(QueryPiece{query, {some.begin(), some.end()}});
        piece.input.reserve(some.size() * query.columns.size());
        for (const std::span<const int64_t> column : query.columns) {
          for (const Position position : some) piece.input.push_back(column[position]);
        }
        Inquiry& inquiry = piece.inquiry;
        *inquiry.header.mutable_graph() = query.request;
        *inquiry.header.mutable_graph()->mutable_index() = index.key;
        inquiry.rows = std::as_bytes(std::span(piece.input));
        inquiry.only_partition = partition;
        inquiry.segment_bytes = index.segment_bytes[partition];
        inquiry.answer_from = [&piece](const Segment& segment) {
          return piece.AnswerFrom(segment);
        };
        operations.push_back(Operation::Inquire(Operation::Kind::kGraph, index.handle, inquiry));
      }
    }
  }
  RF_RETURN_IF_ERROR(client_->Run(operations));
  for (QueryPiece& piece : pieces) RF_RETURN_IF_ERROR(piece.Distribute());
  return absl::OkStatus();
}

}  // namespace rowfleet
