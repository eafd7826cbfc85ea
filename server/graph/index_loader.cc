#include "server/graph/index_loader.h"

#include "base/system_memory.h"
#include "sampling/index_builder.h"
#include "server/checkpoint/disk_thread.h"
#include "server/graph/fleet_reader.h"

namespace rowfleet {
namespace {

constexpr Duration kLongestLoadStall = std::chrono::seconds(30);

// The files are read long after the server has started, and may have been replaced since.
absl::StatusOr<PartConfig> ReloadPartConfig(const ServedGraph& graph, const PartitionBook& book) {
  RF_ASSIGN_OR_RETURN(PartConfig config, PartConfig::Load(graph.part_config));
  if (config.numbering == graph.numbering &&
      std::ranges::equal(config.book.policies(), book.policies(), IsSamePolicy)) {
    return config;
  }
  return FailedPrecondition(Quote(graph.part_config),
                            " is of another partitioning than when the server started; put the old",
                            " files back, or restart the fleet");
}

std::span<std::byte> MemoryOf(const LoadedIndex& index) {
  return {index.segment->data(), index.segment->bytes()};
}

}  // namespace

absl::Status IndexLoader::CheckWanted() const {
  return stopping_.IsSet() ? Unavailable("the server is stopping") : absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<LoadedIndex>> IndexLoader::Allocate(size_t bytes) const {
  constexpr size_t kStepBytes = 32 * Segment::kHugePage;
  RF_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, server_.budget.Reserve(bytes));
  RF_ASSIGN_OR_RETURN(std::shared_ptr<Segment> segment,
                      Segment::Create({spec_.generation, server_.incarnation, spec_.id()}, bytes));
  for (size_t done = 0; done < bytes; done += kStepBytes) {
    RF_RETURN_IF_ERROR(CheckWanted());
    RF_RETURN_IF_ERROR(CheckSpareMemory(bytes - done));
    RF_RETURN_IF_ERROR(segment->Populate(done, std::min(kStepBytes, bytes - done)));
    ++*progress_;
  }
  return std::shared_ptr<LoadedIndex>(new LoadedIndex{std::move(reservation), std::move(segment)});
}

absl::StatusOr<std::shared_ptr<LoadedIndex>> IndexLoader::Allocate(
    std::span<const AdjacencyShape> shapes) const {
  RF_ASSIGN_OR_RETURN(std::shared_ptr<LoadedIndex> index, Allocate(GraphIndex::BytesFor(shapes)));
  index->view = GraphIndex::Create(shapes, MemoryOf(*index));
  return index;
}

absl::StatusOr<LoadedIndexPtr> IndexLoader::FromFiles() const {
  const ServedGraph& graph = *server_.options.graph;
  DiskThread disk(PathBeside(graph.part_config, ""), kLongestLoadStall,
                  [this] { return CheckWanted(); }, {"the graph's directory", ""});
  auto* const builder = disk.Make<std::optional<IndexBuilder>>();
  auto* const watch = disk.Make<Watch>();  // That of the job that is running.
  RF_RETURN_IF_ERROR(
      disk.Run([builder, watch, graph, book = *server_.options.book, schema = schema_,
                partition = server_.partition(), outgoing = spec_.key.outgoing(),
                progress = progress_](const Watch& job) -> absl::Status {
        *watch = job;
        RF_ASSIGN_OR_RETURN(const PartConfig config, ReloadPartConfig(graph, book));
        RF_ASSIGN_OR_RETURN(const EdgeSource files,
                            OpenPartitionEdges(config, schema, partition, outgoing));
        const auto watched = [files, watch, progress](const EdgeBlockVisitor& visit) {
          return files([&](std::span<const TypedEdge> block) {
            ++*progress;
            const absl::Status wanted = (*watch)();
            return wanted.ok() ? visit(block) : wanted;
          });
        };
        RF_ASSIGN_OR_RETURN(*builder, IndexBuilder::Count(schema, partition, outgoing, watched));
        return absl::OkStatus();
      }));
  RF_ASSIGN_OR_RETURN(const std::shared_ptr<LoadedIndex> index, Allocate((*builder)->shapes()));
  RF_RETURN_IF_ERROR(
      disk.Run([builder, watch, view = index->view, memory = index->segment](const Watch& job) {
        *watch = job;
        return (*builder)->Fill(view);
      }));
  return index;
}

absl::StatusOr<LoadedIndexPtr> IndexLoader::FromServer(int server_id) const {
  v1::ShareGraphRequest request;
  request.set_generation(Raw(spec_.generation));
  request.set_outgoing(spec_.key.outgoing());
  request.set_send(true);
  std::shared_ptr<LoadedIndex> index;
  size_t received = 0;
  const auto store = [&](const v1::GraphPiece& piece) -> absl::Status {
    ++*progress_;
    if (index == nullptr && piece.total_bytes() > 0) {
      RF_ASSIGN_OR_RETURN(index, Allocate(piece.total_bytes()));
    }
    for (const std::string& data : piece.data()) {
      if (index == nullptr || data.size() > index->segment->bytes() - received)
        return Internal("it has sent more than its index");
      std::memcpy(index->segment->data() + received, data.data(), data.size());
      received += data.size();
    }
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(CallShareGraph(
      fleet_.servers[server_id], server_.credentials, request, kLongestLoadStall,
      [this] { return CheckWanted(); }, store));
  if (index == nullptr || received < index->segment->bytes())
    return Unavailable("it has sent only a part of its index");
  RF_ASSIGN_OR_RETURN(index->view, GraphIndex::Open(MemoryOf(*index)));
  std::vector<AdjacencyShape> shapes(index->view.types().begin(), index->view.types().end());
  for (AdjacencyShape& shape : shapes) shape.edges = 0;
  if (shapes != PlainShapes(schema_, server_.partition(), spec_.key.outgoing()))
    return FailedPrecondition("it was started with another partitioning");
  return index;
}

absl::StatusOr<LoadedIndexPtr> IndexLoader::FromTables(const GraphIndex& plain) const {
  FleetReader reader(fleet_, server_.credentials, spec_.generation, stopping_);
  std::vector<EdgeValues> values(spec_.values.size());
  for (size_t type = 0; type < values.size(); ++type) {
    if (!spec_.values[type]) continue;
    const IndexSpec::Values& table = *spec_.values[type];
    const auto read = [&](std::span<const int64_t> ids, std::byte* out) {
      return Annotate(reader.Read(table.id, table.policy, SizeOf(table.dtype), ids, out), "table ",
                      Quote(table.name));
    };
    values[type] = {read, table.dtype, table.of_neighbors};
  }
  RF_ASSIGN_OR_RETURN(
      const std::shared_ptr<LoadedIndex> index,
      Allocate(OrderedShapes(plain, static_cast<EdgeOrder>(spec_.key.order()), values)));
  RF_RETURN_IF_ERROR(FillOrdered(plain, values, index->view, [this] {
    ++*progress_;
    return CheckWanted();
  }));
  return index;
}

absl::Status CallShareGraph(const Address& address, const Credentials& credentials,
                            const v1::ShareGraphRequest& request, Duration patience,
                            const std::function<absl::Status()>& check,
                            const std::function<absl::Status(const v1::GraphPiece&)>& on_piece) {
  Poller poller;
  Channel channel(poller, address, credentials);
  Call call(channel, methods::kShareGraph.path);
  Time deadline = After(patience);
  for (int steps_done = 0; !call.outcome();) {
    if (call.writable() && steps_done < 2)
      steps_done++ == 0 ? call.Write(ToFrame(request)) : call.FinishWriting();
    if (const std::optional<InFrame> frame = call.TakeReply()) {
      v1::GraphPiece piece;
      RF_RETURN_IF_ERROR(MergePieces(frame->pieces, piece));
      RF_RETURN_IF_ERROR(on_piece(piece));
      deadline = After(patience);
    } else if (!call.outcome() && !poller.Poll(After(kLimitCheckPeriod)) &&
               Clock::now() > deadline) {
      return Unavailable("no progress for ", FormatDuration(patience));
    }
    RF_RETURN_IF_ERROR(check());
  }
  return *call.outcome();
}

}  // namespace rowfleet
