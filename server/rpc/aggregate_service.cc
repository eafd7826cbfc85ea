#include "server/rpc/aggregate_service.h"

#include "base/thread.h"
#include "collective/round_signature.h"
#include "net/wire/rows_codec.h"
#include "server/groups/aggregation.h"

namespace rowfleet {
namespace {

// Serves one node's Aggregate call. The call that brings a chunk's last input reduces the chunk.
class AggregateCall final : public Reactor {
 public:
  AggregateCall(ServerStream& stream, ReplicaManager& manager, Aggregations& aggregations)
      : manager_(manager),
        server_(manager.server()),
        stream_(stream),
        aggregations_(aggregations) {}

  absl::StatusOr<Await> React() override {
    if (aggregation_ == nullptr) {
      if (!manager_.IsReady(Access::kRead, stream_.waker())) return Await::Wake();
      RF_RETURN_IF_ERROR(Join());
    }
    Await await;
    const absl::Status status = CatchExceptions([&] {
      RF_ASSIGN_OR_RETURN(await, Advance());
      return absl::OkStatus();
    });
    if (status.ok()) return await;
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

  absl::Status Join() {
    RF_ASSIGN_OR_RETURN(unread_, Read());
    const v1::AggregateRequest::Header& first = unread_->header;
    RF_RETURN_IF_ERROR(manager_.CheckServes(Generation{first.generation()}));
    RF_ASSIGN_OR_RETURN(lease_, manager_.AwaitPrimaryLease(manager_.Limit(kLongestWait)));
    self_ = first.node();
    RF_ASSIGN_OR_RETURN(aggregation_, aggregations_.Join(first.work(), self_));
    if (!first.has_encoding()) unread_.reset();
    return absl::OkStatus();
  }

  absl::StatusOr<Await> Advance() {
    constexpr Duration kWaitingReportPeriod(250);
    for (;; next_report_ = After(kWaitingReportPeriod)) {
      // If a replaced primary kept serving, the round's nodes would be split between two servers.
      if (lease_.replica->IsOver(lease_.id))
        return Unavailable("this server is no longer the primary");
      if (stream_.cancelled()) return StreamBroken();
      if (!stream_.writable()) return Await{.writable = true};
      RF_ASSIGN_OR_RETURN(Aggregation::Step step, aggregation_->Next(self_, stream_.waker()));
      if (step.kind == Kind::kEnd) return Await::End();
      if (step.kind == Kind::kWait && next_report_ == Time())
        next_report_ = After(kWaitingReportPeriod);
      if (step.kind == Kind::kWait && Clock::now() < next_report_) return Await::Wake(next_report_);
      if (step.kind == Kind::kWait || step.kind == Kind::kWrite) {
        RF_RETURN_IF_ERROR(Write(std::move(step)));
      } else if (!unread_ && !stream_.readable()) {
        return Await::Request();
      } else {
        RF_RETURN_IF_ERROR(step.kind == Kind::kRead ? TakeInput(step.chunk) : TakeHasAll());
      }
    }
  }

  // Sends a result, or else whom the node is waiting for.
  absl::Status Write(Aggregation::Step step) {
    v1::AggregateReply::Header header;
    if (step.kind == Kind::kWrite) {
      *header.mutable_encoding() = step.result.encoding();
    } else {
      for (const int node : aggregation_->SlowestNodes()) header.add_waiting_for(node);
    }
    const bool is_open = stream_.Write(
        FrameHeaderAndRows(header, std::move(step.result.bytes), std::move(step.result.owner)));
    return is_open ? absl::OkStatus() : StreamBroken();
  }

  absl::Status TakeHasAll() {
    RF_ASSIGN_OR_RETURN(const Incoming last, Read());
    if (!last.header.has_all()) return InvalidArgument("a node has sent too many chunks");
    aggregation_->NoteHasAll(self_);
    return absl::OkStatus();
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
  Aggregations& aggregations_;
  PrimaryLease lease_ = {};
  Time next_report_;
  std::optional<Incoming> unread_;
  int self_ = 0;
  std::shared_ptr<Aggregation> aggregation_;
  std::optional<collective::ChunkReducer> reducer_;
};

}  // namespace

void AddAggregateRoute(Routes& routes, ReplicaManager& manager) {
  routes[collective::kAggregatePath] = {
      WorkKind::kBulk, [&manager, open = std::make_shared<Aggregations>()](ServerStream& stream) {
        return std::make_unique<AggregateCall>(stream, manager, *open);
      }};
}

}  // namespace rowfleet
