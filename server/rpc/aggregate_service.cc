#include "server/rpc/aggregate_service.h"

#include "base/thread.h"
#include "collective/round_signature.h"
#include "net/wire/rows_codec.h"
#include "server/groups/aggregation.h"

namespace rowfleet {
namespace {

// Serves one node's Aggregate call, on that call's own thread. The thread that receives a chunk's
// last input reduces the chunk.
class AggregateCall {
 public:
  AggregateCall(ReplicaManager& manager, ServerStream& stream)
      : manager_(manager), server_(manager.server()), stream_(stream) {}

  absl::Status Serve(Aggregations& aggregations) {
    RF_ASSIGN_OR_RETURN(unread_, Read());
    const v1::AggregateRequest::Header& first = unread_->header;
    RF_RETURN_IF_ERROR(manager_.CheckServes(Generation{first.generation()}));
    RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager_.AwaitPrimaryLease(Limit()));
    self_ = first.node();
    RF_ASSIGN_OR_RETURN(aggregation_, aggregations.Join(first.work(), self_));
    if (!first.has_encoding()) unread_.reset();
    const absl::Status status = CatchExceptions([&] { return Run(lease); });
    aggregation_->Leave(self_, status);
    return status;
  }

 private:
  using Payload = collective::Payload;
  using Kind = Aggregation::Step::Kind;

  struct Incoming {
    v1::AggregateRequest::Header header;
    Payload payload;
  };

  static absl::Status StreamBroken() {
    return Unavailable("a node's call was cut; send the round again");
  }

  WaitLimit Limit() const {
    return {After(kLongestWait), &server_.shutdown.requested(),
            [this] { return stream_.cancelled() ? StreamBroken() : absl::OkStatus(); }};
  }

  absl::Status Run(const PrimaryLease& lease) {
    constexpr Duration kWaitingReportPeriod(250);
    while (true) {
      // If a replaced primary kept serving, the round's nodes would be split between two servers.
      if (lease.replica->IsOver(lease.id))
        return Unavailable("this server is no longer the primary");
      RF_ASSIGN_OR_RETURN(Aggregation::Step step,
                          aggregation_->Next(self_, After(kWaitingReportPeriod)));
      if (step.kind == Kind::kEnd) return absl::OkStatus();
      if (step.kind == Kind::kRead) {
        RF_RETURN_IF_ERROR(TakeInput(step.chunk));
      } else if (step.kind == Kind::kReadHasAll) {
        RF_ASSIGN_OR_RETURN(const Incoming last, Read());
        if (!last.header.has_all()) return InvalidArgument("a node has sent too many chunks");
        aggregation_->NoteHasAll(self_);
      } else {
        v1::AggregateReply::Header header;
        header.mutable_waiting_for()->Assign(step.waiting_for.begin(), step.waiting_for.end());
        if (step.kind == Kind::kWrite) *header.mutable_encoding() = step.result.encoding();
        if (!stream_.Write(FrameHeaderAndRows(header, std::move(step.result.bytes),
                                              std::move(step.result.owner)))) {
          return StreamBroken();
        }
      }
    }
  }

  absl::StatusOr<Incoming> Read() {
    if (unread_) return *std::exchange(unread_, std::nullopt);
    std::optional<InFrame> frame = stream_.Read();
    if (!frame) return StreamBroken();
    v1::AggregateRequest::Header header;
    RF_ASSIGN_OR_RETURN(Pieces data, ParseHeaderAndRows(*frame, header));
    RF_ASSIGN_OR_RETURN(MemoryBudget::Reservation held, server_.budget.Hold(TotalBytes(data)));
    const auto owner = std::make_shared<std::pair<InFrame, MemoryBudget::Reservation>>(
        *std::move(frame), std::move(held));
    Payload payload = Payload::Of(header.encoding(), std::move(data), owner);
    return Incoming{std::move(header), std::move(payload)};
  }

  absl::Status TakeInput(int index) {
    const v1::Work& work = aggregation_->work();
    const v1::Work::Chunk& chunk = work.chunks(index);
    const bool checks_claims = work.fingerprint() == 0;
    RF_ASSIGN_OR_RETURN(Incoming input, Read());
    if (!checks_claims) {
      RF_RETURN_IF_ERROR(
          input.payload.Check(static_cast<DType>(chunk.dtype()), chunk.elements(), work.op()));
    }
    const auto inputs = aggregation_->AddInput(self_, std::move(input.payload));
    if (!inputs) return absl::OkStatus();
    RF_ASSIGN_OR_RETURN(Payload result,
                        checks_claims ? MakeVerdict(*inputs) : Reduce(chunk, *inputs));
    aggregation_->Publish(index, std::move(result));
    return absl::OkStatus();
  }

  static absl::StatusOr<Payload> MakeVerdict(const std::map<int, Payload>& inputs) {
    std::vector<v1::Claims> claims;
    for (const auto& [node, input] : inputs)
      RF_RETURN_IF_ERROR(MergePieces(input.bytes, claims.emplace_back()));
    return Payload::Of(collective::MakeVerdict(claims));
  }

  absl::StatusOr<Payload> Reduce(const v1::Work::Chunk& chunk,
                                 const std::map<int, Payload>& inputs) {
    const v1::Work& work = aggregation_->work();
    collective::ChunkReduction spec{.op = work.op(),
                                    .dtype = static_cast<DType>(chunk.dtype()),
                                    .elements = static_cast<size_t>(chunk.elements()),
                                    .divisor = work.divisor(),
                                    .compression = static_cast<Compression>(work.compression())};
    for (const auto& [node, input] : inputs) {
      spec.inputs.push_back(input);
      if (!work.weights().empty()) spec.weights.push_back(work.weights(node));
    }
    const auto reduce = [&] {
      return reducer_->Reduce(spec, [&](size_t bytes) {
        return collective::ChunkBuffer::From(*server_.buffers, bytes);
      });
    };
    // A chunk with a source is only forwarded, so it needs no GPU.
    if (!reducer_) RF_RETURN_IF_ERROR(UseDevice(chunk.has_source() ? "cpu" : ""));
    if (absl::StatusOr<Payload> result = reduce(); result.ok()) return result;
    // The GPU may be full or have failed. The CPU gives the same bits.
    RF_RETURN_IF_ERROR(UseDevice("cpu"));
    return reduce();
  }

  absl::Status UseDevice(const std::string& name) {
    RF_ASSIGN_OR_RETURN(Device* const device, server_.devices.Open(name));
    reducer_.emplace(*device);
    return absl::OkStatus();
  }

  ReplicaManager& manager_;
  ServerContext& server_;
  ServerStream& stream_;
  std::optional<Incoming> unread_;
  int self_ = 0;
  std::shared_ptr<Aggregation> aggregation_;
  std::optional<collective::ChunkReducer> reducer_;
};

}  // namespace

void AddAggregateRoute(Routes& routes, ReplicaManager& manager) {
  routes[collective::kAggregatePath] =
      [&manager, open = std::make_shared<Aggregations>()](ServerStream& stream) {
        return AggregateCall(manager, stream).Serve(*open);
      };
}

}  // namespace rowfleet
