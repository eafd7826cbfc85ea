#include "server/log/wire.h"

#include "base/status.h"
#include "net/rows_codec.h"
#include "server/log/parcel.h"
#include "server/views/view_codec.h"

namespace rowfleet {
namespace {

using replication::Ack;
using replication::Lead;
using replication::PayloadPtr;

int64_t ToNanoseconds(Time time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}
Time FromNanoseconds(int64_t count) { return Time(std::chrono::nanoseconds(count)); }

// The bytes of a message's parcels, in order.
struct Cargo {
  void Load(const PayloadPtr& payload, v1::Envelope::Parcel& sizes) {
    const auto& parcel = static_cast<const Parcel&>(*payload);
    for (const Pieces& part : parcel.parts) {
      sizes.add_parts(TotalBytes(part));
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
    owners->push_back(parcel.owners);
  }

  Pieces bytes;
  std::shared_ptr<Parcel::Owners> owners = std::make_shared<Parcel::Owners>();
};

void EncodeLead(const Lead& lead, v1::Envelope::Lead& proto, Cargo& cargo) {
  *proto.mutable_view() = ToProto(lead.view);
  proto.set_sent_ns(ToNanoseconds(lead.sent));
  proto.set_committed(lead.committed);
  proto.set_first(lead.first);
  if (lead.start) {
    proto.mutable_start()->set_first(lead.start->first);
    for (const uint64_t reign : lead.start->reigns) proto.mutable_start()->add_reigns(reign);
  }
  for (const replication::Record& record : lead.records) {
    v1::Envelope::Record& out = *proto.add_records();
    out.set_reign(record.reign);
    if (record.payload != nullptr) cargo.Load(record.payload, *out.mutable_parcel());
    if (record.marker) {
      *out.mutable_joiner() = ToProto(record.marker->joiner);
      out.set_piece(record.marker->piece);
    }
  }
  for (const replication::Piece& piece : lead.pieces) {
    v1::Envelope::Piece& out = *proto.add_pieces();
    out.set_marker(piece.marker);
    cargo.Load(piece.payload, *out.mutable_parcel());
  }
}

// Takes parcels from a message's frames, and reads more frames as they are needed.
class Unloader {
 public:
  Unloader(ServerStream& stream, InFrame first, Pieces data)
      : stream_(stream), owner_(std::move(first.owner)), data_(std::move(data)), reader_(data_) {}

  absl::StatusOr<PayloadPtr> Take(const v1::Envelope::Parcel& sizes) {
    const auto parcel = std::make_shared<Parcel>();
    for (uint64_t left : sizes.parts()) {
      Pieces& part = parcel->parts.emplace_back();
      while (left > 0) {
        if (reader_.remaining() == 0) RF_RETURN_IF_ERROR(NextFrame());
        const size_t bytes = std::min<uint64_t>(left, reader_.remaining());
        const Pieces more = reader_.Take(bytes);
        part.insert(part.end(), more.begin(), more.end());
        parcel->owners->push_back(owner_);
        left -= bytes;
      }
    }
    return parcel;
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

absl::StatusOr<Lead> DecodeLead(const v1::Envelope::Lead& proto, Unloader& unloader) {
  Lead lead{FromProto(proto.view()), FromNanoseconds(proto.sent_ns()), proto.committed()};
  lead.first = proto.first();
  if (proto.has_start()) {
    const v1::Envelope::Start& start = proto.start();
    lead.start = {start.first(), {start.reigns().begin(), start.reigns().end()}};
  }
  for (const v1::Envelope::Record& in : proto.records()) {
    replication::Record& record = lead.records.emplace_back(replication::Record{in.reign()});
    if (in.has_joiner()) record.marker = {FromProto(in.joiner()), in.piece()};
    if (in.has_parcel()) {
      RF_ASSIGN_OR_RETURN(record.payload, unloader.Take(in.parcel()));
    }
  }
  for (const v1::Envelope::Piece& in : proto.pieces()) {
    RF_ASSIGN_OR_RETURN(PayloadPtr payload, unloader.Take(in.parcel()));
    lead.pieces.push_back({in.marker(), std::move(payload)});
  }
  return lead;
}

}  // namespace

std::vector<OutFrame> EncodeMessage(const Seal& seal, const replication::Message& message) {
  v1::Envelope envelope;
  envelope.set_generation(Raw(seal.generation));
  envelope.set_key(seal.key);
  *envelope.mutable_from() = ToProto(message.from);
  *envelope.mutable_to() = ToProto(message.to);
  Cargo cargo;
  if (const auto* lead = std::get_if<Lead>(&message.body)) {
    EncodeLead(*lead, *envelope.mutable_lead(), cargo);
  } else if (const auto* ack = std::get_if<Ack>(&message.body)) {
    envelope.mutable_ack()->set_echo_ns(ToNanoseconds(ack->echo));
    envelope.mutable_ack()->set_held(ack->held);
    envelope.mutable_ack()->set_applied(ack->applied);
    envelope.mutable_ack()->set_resigns(ack->resigns);
  } else {
    envelope.set_join(true);
  }
  std::vector<OutFrame> frames;
  PieceReader reader(cargo.bytes);
  do {
    Pieces data = reader.Take(std::min(reader.remaining(), kMaxChunkBytes));
    frames.push_back(FrameHeaderAndRows(envelope, std::move(data), cargo.owners));
    envelope.Clear();
  } while (reader.remaining() > 0);
  return frames;
}

absl::StatusOr<std::optional<replication::Message>> ReadMessage(
    ServerStream& stream, const std::function<Seal()>& expected) {
  std::optional<InFrame> frame = stream.Read();
  if (!frame) return std::optional<replication::Message>();
  v1::Envelope envelope;
  RF_ASSIGN_OR_RETURN(Pieces data, ParseHeaderAndRows(*frame, envelope));
  if (envelope.key() == 0 ||
      Seal{Generation{envelope.generation()}, envelope.key()} != expected()) {
    return FailedPrecondition("this server has no copy in the caller's generation");
  }
  replication::Message message{FromProto(envelope.from()), FromProto(envelope.to()),
                               replication::Join{}};
  if (envelope.has_lead()) {
    Unloader unloader(stream, *std::move(frame), std::move(data));
    RF_ASSIGN_OR_RETURN(message.body, DecodeLead(envelope.lead(), unloader));
  } else if (envelope.has_ack()) {
    const v1::Envelope::Ack& ack = envelope.ack();
    message.body = Ack{FromNanoseconds(ack.echo_ns()), ack.held(), ack.applied(), ack.resigns()};
  }
  return std::optional(std::move(message));
}

}  // namespace rowfleet
