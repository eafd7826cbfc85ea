#include "server/replication/transport/message_codec.h"

#include "base/status.h"
#include "net/wire/rows_codec.h"
#include "server/replication/transport/log_payload.h"
#include "server/replication/view_store/view_codec.h"

namespace rowfleet {
namespace {

using replication::Ack;
using replication::AppendEntries;
using replication::PayloadPtr;

// What a server promises, and counts on, if it is too old to say.
constexpr Duration kUnstatedLease(500);

int64_t ToNanoseconds(Time time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}
Time FromNanoseconds(int64_t count) { return Time(std::chrono::nanoseconds(count)); }

// The bytes of a message's log payloads, in order.
struct OutgoingPayloads {
  void Add(const PayloadPtr& payload, v1::Envelope::Parcel& sizes) {
    const auto& log_payload = static_cast<const LogPayload&>(*payload);
    for (const Pieces& part : log_payload.parts) {
      sizes.add_parts(TotalBytes(part));
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
    owners->push_back(log_payload.owners);
  }

  Pieces bytes;
  std::shared_ptr<LogPayload::Owners> owners = std::make_shared<LogPayload::Owners>();
};

void EncodeAppend(const AppendEntries& append, v1::Envelope::Lead& proto,
                  OutgoingPayloads& payloads) {
  *proto.mutable_view() = ToProto(append.view);
  proto.set_sent_ns(ToNanoseconds(append.sent));
  proto.set_committed(append.committed);
  proto.set_lease_ms(append.lease.count());
  proto.set_first(append.first);
  if (append.start) {
    proto.mutable_start()->set_first(append.start->first);
    for (const uint64_t term : append.start->terms) proto.mutable_start()->add_reigns(term);
  }
  for (const replication::Record& record : append.records) {
    v1::Envelope::Record& out = *proto.add_records();
    out.set_reign(record.term);
    if (record.payload != nullptr) payloads.Add(record.payload, *out.mutable_parcel());
    if (record.marker) {
      *out.mutable_joiner() = ToProto(record.marker->joiner);
      out.set_piece(record.marker->piece);
    }
  }
  for (const replication::Piece& piece : append.pieces) {
    v1::Envelope::Piece& out = *proto.add_pieces();
    out.set_marker(piece.marker);
    payloads.Add(piece.payload, *out.mutable_parcel());
  }
}

// Takes log payloads from a message's frames, and reads more frames as they are needed.
class PayloadReader {
 public:
  PayloadReader(ServerStream& stream, InFrame first, Pieces data)
      : stream_(stream), owner_(std::move(first.owner)), data_(std::move(data)), reader_(data_) {}

  absl::StatusOr<PayloadPtr> Take(const v1::Envelope::Parcel& sizes) {
    const auto log_payload = std::make_shared<LogPayload>();
    for (uint64_t left : sizes.parts()) {
      Pieces& part = log_payload->parts.emplace_back();
      while (left > 0) {
        if (reader_.remaining() == 0) RF_RETURN_IF_ERROR(NextFrame());
        const size_t bytes = std::min<uint64_t>(left, reader_.remaining());
        const Pieces more = reader_.Take(bytes);
        part.insert(part.end(), more.begin(), more.end());
        log_payload->owners->push_back(owner_);
        left -= bytes;
      }
    }
    return log_payload;
  }

 private:
  absl::Status NextFrame() {
    std::optional<InFrame> frame = stream_.Read();
    if (!frame) return Unavailable("the link ended within a message");
    v1::Envelope empty;
    RF_ASSIGN_OR_RETURN(data_, ParseHeaderAndRows(*frame, empty));
    owner_ = std::move(frame->owner);
    reader_ = PieceReader(data_);
    return absl::OkStatus();
  }

  ServerStream& stream_;
  std::shared_ptr<const void> owner_;
  Pieces data_;
  PieceReader reader_;
};

absl::StatusOr<AppendEntries> DecodeAppend(const v1::Envelope::Lead& proto,
                                           PayloadReader& payloads) {
  AppendEntries append{FromProto(proto.view()), FromNanoseconds(proto.sent_ns()), proto.committed(),
                       proto.has_lease_ms() ? Duration(proto.lease_ms()) : kUnstatedLease};
  append.first = proto.first();
  if (proto.has_start()) {
    const v1::Envelope::Start& start = proto.start();
    append.start = {start.first(), {start.reigns().begin(), start.reigns().end()}};
  }
  for (const v1::Envelope::Record& in : proto.records()) {
    replication::Record& record = append.records.emplace_back(replication::Record{in.reign()});
    if (in.has_joiner()) record.marker = {FromProto(in.joiner()), in.piece()};
    if (in.has_parcel()) {
      RF_ASSIGN_OR_RETURN(record.payload, payloads.Take(in.parcel()));
    }
  }
  for (const v1::Envelope::Piece& in : proto.pieces()) {
    RF_ASSIGN_OR_RETURN(PayloadPtr payload, payloads.Take(in.parcel()));
    append.pieces.push_back({in.marker(), std::move(payload)});
  }
  return append;
}

void EncodeAck(const Ack& ack, v1::Envelope::Ack& proto) {
  proto.set_reign(ack.term);
  proto.set_echo_ns(ToNanoseconds(ack.echo));
  proto.set_lease_end_ns(ToNanoseconds(ack.lease_end));
  proto.set_held(ack.held);
  proto.set_applied(ack.applied);
  proto.set_resigns(ack.resigns);
  proto.set_idle(ack.idle);
  proto.set_preparing(ack.preparing);
}

Ack DecodeAck(const v1::Envelope::Ack& proto) {
  const Time echo = FromNanoseconds(proto.echo_ns());
  return {.term = proto.reign(),
          .echo = echo,
          .lease_end = proto.has_lease_end_ns() ? FromNanoseconds(proto.lease_end_ns())
                                                : echo + kUnstatedLease,
          .held = proto.held(),
          .applied = proto.applied(),
          .resigns = proto.resigns(),
          .idle = proto.idle(),
          .preparing = proto.preparing()};
}

}  // namespace

std::vector<OutFrame> EncodeMessage(const GenerationKey& generation_key,
                                    const replication::Message& message) {
  v1::Envelope envelope;
  envelope.set_generation(Raw(generation_key.generation));
  envelope.set_key(generation_key.key);
  *envelope.mutable_from() = ToProto(message.from);
  *envelope.mutable_to() = ToProto(message.to);
  OutgoingPayloads payloads;
  if (const auto* append = std::get_if<AppendEntries>(&message.body)) {
    EncodeAppend(*append, *envelope.mutable_lead(), payloads);
  } else if (const auto* ack = std::get_if<Ack>(&message.body)) {
    EncodeAck(*ack, *envelope.mutable_ack());
  } else {
    envelope.set_join(true);
    const auto& join = std::get<replication::Join>(message.body);
    envelope.set_has_state(join.has_state);
    envelope.mutable_features()->Assign(join.features.begin(), join.features.end());
  }
  std::vector<OutFrame> frames;
  PieceReader reader(payloads.bytes);
  do {
    Pieces data = reader.Take(std::min(reader.remaining(), kMaxChunkBytes));
    frames.push_back(FrameHeaderAndRows(envelope, std::move(data), payloads.owners));
    envelope.Clear();
  } while (reader.remaining() > 0);
  return frames;
}

absl::StatusOr<std::optional<replication::Message>> ReadMessage(ServerStream& stream,
                                                                const GenerationKey& expected) {
  std::optional<InFrame> frame = stream.Read();
  if (!frame) return std::optional<replication::Message>();
  v1::Envelope envelope;
  RF_ASSIGN_OR_RETURN(Pieces data, ParseHeaderAndRows(*frame, envelope));
  if (envelope.key() == 0 ||
      GenerationKey{Generation{envelope.generation()}, envelope.key()} != expected) {
    return FailedPrecondition("this server has no copy in the caller's generation");
  }
  replication::Message message{
      FromProto(envelope.from()), FromProto(envelope.to()),
      replication::Join{envelope.has_state(),
                        {envelope.features().begin(), envelope.features().end()}}};
  if (envelope.has_lead()) {
    PayloadReader payloads(stream, *std::move(frame), std::move(data));
    RF_ASSIGN_OR_RETURN(message.body, DecodeAppend(envelope.lead(), payloads));
  } else if (envelope.has_ack()) {
    message.body = DecodeAck(envelope.ack());
  }
  return std::optional(std::move(message));
}

}  // namespace rowfleet
