#include "server/rpc/graph_service.h"

#include "base/log.h"
#include "net/wire/table_codec.h"
#include "sampling/graph_query.h"

namespace rowfleet {
namespace {

using v1::GraphRequest;

void DescribeGraphTypes(const std::string& name, const GraphSchema& schema, v1::GraphReply& reply) {
  reply.set_name(name);
  for (const Policy& type : schema.node_types) *reply.add_node_types() = ToOutline(type);
  for (const GraphSchema::Relation& type : schema.edge_types)
    *reply.add_edge_types() = ToOutline(type.policy);
}

// Once a client has opened the graph, a failover must find it loaded. A backup that cannot load it
// holds up nobody: it shows in `status`, and keeps trying.
absl::Status AwaitBackupsIndexes(ReplicaManager& manager, const IndexSpec& spec,
                                 const GraphStore::OnWait& on_wait) {
  constexpr Duration kPatienceWithABackup = std::chrono::seconds(10);
  v1::ShareGraphRequest request;
  request.set_generation(Raw(spec.generation));
  request.set_outgoing(spec.key.outgoing());
  const v1::ServerInfo own = manager.Info(ReplicaManager::Detail::kWithoutTables);
  for (const int backup : own.in_sync()) {
    if (backup == own.server_id()) continue;
    const absl::Status status = CallShareGraph(
        manager.graph().fleet().servers[backup], manager.server().credentials, request,
        kPatienceWithABackup, [&] { return on_wait(false); },
        [&](const v1::GraphPiece& /*empty*/) { return on_wait(true); });
    RF_RETURN_IF_ERROR(on_wait(true));
    if (!status.ok()) LogWarning("server ", backup, " lacks the graph: ", status.message());
  }
  return absl::OkStatus();
}

// The edges are drawn straight into the memory that is sent, a reply's worth at a time.
absl::Status SendGraphAnswer(const GraphIndex& index, const ReceivedRequest& request,
                             ReplyWriter& replies) {
  PieceReader reader(request.rows);
  if (reader.remaining() % sizeof(int64_t) != 0)
    return InvalidArgument("a query is of int64, and this has ", reader.remaining(), " bytes");
  std::vector<int64_t> input(reader.remaining() / sizeof(int64_t));
  reader.CopyTo(reinterpret_cast<std::byte*>(input.data()), reader.remaining());
  RF_ASSIGN_OR_RETURN(GraphAnswer answer, AnswerGraphQuery(index, request.header.graph(), input));

  const size_t reply_bytes = ReplyBytesFor(request.header.reply_bytes());
  const auto most_edges = std::max<int64_t>(reply_bytes / sizeof(SampledEdge), 1);
  ReplyWriter::Header header;
  header.set_more(answer.edges && answer.edges->remaining() > 0);
  replies.SendInParts(header, std::as_bytes(std::span(answer.head)), reply_bytes);
  while (header.more() && replies.open()) {
    const int64_t count = std::min(most_edges, answer.edges->remaining());
    header.set_more(count < answer.edges->remaining());
    RowsDraft reply = replies.Draft(header, count * sizeof(SampledEdge));
    answer.edges->Draw(std::span(reinterpret_cast<SampledEdge*>(reply.rows), count));
    replies.Send(std::move(reply));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeGraphQuery(ReplicaManager& manager, const PrimaryLease& lease,
                             const WaitLimit& limit, const ReceivedRequest& request,
                             ReplyWriter& replies) {
  GraphStore& store = manager.graph();
  RF_RETURN_IF_ERROR(store.schema().status());
  const GraphRequest& query = request.header.graph();
  if (query.query() == GraphRequest::QUERY_UNSPECIFIED ||
      !GraphRequest::Query_IsValid(query.query()))
    return InvalidArgument("there is no query number ", query.query());
  RF_ASSIGN_OR_RETURN(const IndexSpec spec,
                      IndexSpec::Of(Generation{request.header.generation()}, query.index(),
                                    *store.schema(), lease.shard()));
  const auto on_wait = [&](bool progressed) {
    replies.WillWait();
    ReplyWriter::Header sign_of_progress;
    sign_of_progress.set_more(true);
    if (progressed) replies.Send(absl::OkStatus(), sign_of_progress);
    return limit.Check();
  };

  ReplyWriter::Header header;
  v1::GraphReply& reply = *header.mutable_graph();
  if (query.query() == GraphRequest::QUERY_DESCRIBE) {
    DescribeGraphTypes(manager.server().options.graph->name, *store.schema(), reply);
  } else if (query.query() == GraphRequest::QUERY_VERSION) {
    RF_RETURN_IF_ERROR(lease.Confirm(limit));
    store.NoteUse(spec);
    reply.set_version(spec.own_version);
  } else {
    const bool opens = query.query() == GraphRequest::QUERY_OPEN;
    if (opens) replies.WillWait();
    // A sample that a write has overtaken goes on with the newer index.
    RF_ASSIGN_OR_RETURN(const LoadedIndexPtr index,
                        store.Await(opens ? spec : store.AsItIsHeld(spec), on_wait));
    if (!opens) return SendGraphAnswer(index->view, request, replies);
    if (spec.is_plain()) RF_RETURN_IF_ERROR(AwaitBackupsIndexes(manager, spec, on_wait));
    reply.set_edges(index->view.edges());
    reply.set_segment(Raw(spec.id()));
    reply.set_segment_bytes(index->segment->bytes());
  }
  replies.Send(absl::OkStatus(), header);
  return absl::OkStatus();
}

absl::Status ServeShareGraph(ReplicaManager& manager, ServerStream& stream) {
  v1::ShareGraphRequest request;
  RF_RETURN_IF_ERROR(ReadWhole(stream, request));
  RF_RETURN_IF_ERROR(manager.graph().schema().status());
  const Generation generation{request.generation()};
  RF_RETURN_IF_ERROR(manager.CheckServes(generation));
  const auto on_wait = [&](bool progressed) {
    if (progressed) WriteParts(stream, v1::GraphPiece());
    return stream.cancelled() ? absl::CancelledError("the caller is gone") : absl::OkStatus();
  };
  RF_ASSIGN_OR_RETURN(
      const LoadedIndexPtr index,
      manager.graph().Await(
          IndexSpec::Plain(generation, request.outgoing()), on_wait,
          request.send() ? GraphStore::Sources::kOwnFiles : GraphStore::Sources::kAny));
  const Segment& segment = *index->segment;
  for (size_t sent = 0; request.send() && sent < segment.bytes(); sent += kDefaultChunkBytes) {
    v1::GraphPiece piece;
    piece.set_total_bytes(segment.bytes());
    piece.add_data(segment.data() + sent, std::min(kDefaultChunkBytes, segment.bytes() - sent));
    if (!stream.Write(ToFrame(piece))) break;
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
