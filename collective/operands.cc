#include "collective/operands.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "base/system_memory.h"
#include "collective/terms.h"

namespace rowfleet::collective {
namespace {

// A copy of this much costs less than the wait for a verdict.
constexpr size_t kAlwaysStagedBytes = 256 << 10;

// Calls `visit` with the index of each strand in the chunk, and the offset and bytes within it.
template <typename Visitor>
void VisitStrands(const Flat& flat, const Chunk& chunk, Visitor visit) {
  const int64_t end = chunk.begin + chunk.elements;
  size_t index = flat.StrandAt(chunk.begin);
  for (int64_t at = chunk.begin; at < end; ++index) {
    const Flat::Strand& strand = flat.strands()[index];
    const int64_t taken = std::min(end, strand.begin + strand.elements) - at;
    const size_t size = SizeOf(strand.dtype);
    if (taken > 0) visit(index, (at - strand.begin) * size, taken * size);
    at += taken;
  }
}

// `views` hold the blocks of `peers`, which rise, or with none of those they are whole.
template <typename Byte>
std::vector<Byte*> PlacesIn(const Flat& flat, const std::vector<BasicTensorView<Byte>>& views,
                            std::span<const PeerId> peers) {
  std::vector<Byte*> places;
  places.reserve(flat.strands().size());
  for (const Flat::Strand& strand : flat.strands()) {
    const auto found = std::ranges::lower_bound(peers, strand.peer);
    const bool has = peers.empty() || (found != peers.end() && *found == strand.peer);
    Byte* const first = views[strand.tensor].data();
    places.push_back(has && strand.elements > 0 ? first + (found - peers.begin()) * strand.bytes()
                                                : nullptr);
  }
  return places;
}

absl::Status Receive(const v1::Terms& terms, const Flat& flat, Request& request) {
  if (flat.bytes() > kAlwaysStagedBytes) RF_RETURN_IF_ERROR(CheckSpareMemory(flat.bytes()));
  request.received->clear();
  for (const Flat::Strand& strand : flat.strands()) {
    request.received->push_back({strand.dtype, ShapeOf(terms.tensors(strand.tensor)),
                                 std::vector<std::byte>(strand.bytes())});
    request.outputs.push_back(request.received->back().view());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Operands> Operands::Make(const v1::Terms& terms, const Flat& flat,
                                        const Lineup& lineup, std::span<Request> requests,
                                        Buffer& stage) {
  Operands operands(flat);
  operands.reduces_ = Reduces(terms);
  const bool gathers = terms.kind() == v1::Terms::KIND_ALL_GATHER;
  bool staged = flat.bytes() <= kAlwaysStagedBytes;
  for (Request& request : requests) {
    if (request.received != nullptr) RF_RETURN_IF_ERROR(Receive(terms, flat, request));
    std::span<const PeerId> own;
    std::span<const PeerId> all;
    if (HasBlocks(terms)) {
      own = {request.claim.peers().data(), static_cast<size_t>(request.claim.peers_size())};
      all = lineup.peers();
    }
    if (!request.outputs.empty()) {
      operands.outputs_.push_back(PlacesIn(flat, request.outputs, gathers ? all : own));
      staged |= request.all_or_nothing;
    }
    if (request.inputs.empty()) continue;
    Places<const std::byte> places = PlacesIn(flat, request.inputs, gathers ? own : all);
    if (!gathers || operands.inputs_.empty()) {
      operands.inputs_.push_back(std::move(places));
      continue;
    }
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] != nullptr) operands.inputs_[0][i] = places[i];
    }
  }
  if (staged || operands.Overlap()) RF_RETURN_IF_ERROR(operands.Stage(stage));
  return operands;
}

// Whether a result could land on an input that has yet to be read, as with tied weights.
bool Operands::Overlap() const {
  struct Span {
    const std::byte* begin;
    size_t strand;
    auto operator<=>(const Span&) const = default;
  };
  std::vector<Span> spans;
  const auto add = [&](const auto& all) {
    for (const auto& places : all) {
      for (size_t i = 0; i < places.size(); ++i) {
        if (places[i] != nullptr) spans.push_back({places[i], i});
      }
    }
  };
  add(inputs_);
  add(outputs_);
  std::sort(spans.begin(), spans.end());
  return std::ranges::adjacent_find(spans, [&](const Span& a, const Span& b) {
           return a != b && b.begin < a.begin + flat_->strands()[a.strand].bytes();
         }) != spans.end();
}

absl::Status Operands::Stage(Buffer& stage) {
  const std::vector<Flat::Strand>& strands = flat_->strands();
  const auto is_wanted = [&](size_t i) {
    return std::ranges::any_of(outputs_, [i](const auto& places) { return places[i] != nullptr; });
  };
  size_t bytes = 0;
  for (size_t i = 0; i < strands.size(); ++i) bytes += is_wanted(i) ? strands[i].bytes() : 0;
  if (stage.capacity() < bytes) {
    stage = Buffer();
    if (bytes > kAlwaysStagedBytes) RF_RETURN_IF_ERROR(CheckSpareMemory(bytes));
    stage = Buffer(bytes);
  }
  std::byte* next = stage.data();
  for (size_t i = 0; i < strands.size(); ++i) {
    stage_.push_back(is_wanted(i) ? std::exchange(next, next + strands[i].bytes()) : nullptr);
    // What this node sends to itself is read now, as the results may overwrite it.
    if (!reduces_ && stage_[i] != nullptr && !inputs_.empty() && inputs_[0][i] != nullptr) {
      std::memcpy(stage_[i], inputs_[0][i], strands[i].bytes());
    }
  }
  return absl::OkStatus();
}

void Operands::AddInputs(const Chunk& chunk, std::vector<Payload>& inputs) const {
  for (const Places<const std::byte>& places : inputs_) {
    Payload& input = inputs.emplace_back(Payload{{}, chunk.dtype});
    VisitStrands(*flat_, chunk, [&](size_t strand, size_t offset, size_t bytes) {
      input.bytes.emplace_back(places[strand] + offset, bytes);
    });
  }
}

void Operands::Store(const Chunk& chunk, const Pieces& elements, bool is_warm) const {
  constexpr size_t kCachedBytes = 16 << 20;
  const bool is_cold = !is_warm && flat_->bytes() > kCachedBytes;
  for (const Places<std::byte>& places : is_staged() ? std::span(&stage_, 1) : outputs_) {
    PieceReader reader(elements);
    VisitStrands(*flat_, chunk, [&](size_t strand, size_t offset, size_t bytes) {
      if (places[strand] == nullptr) {
        reader.Take(bytes);
      } else if (is_cold) {
        for (const std::span<const std::byte> piece : reader.Take(bytes)) {
          CopyPastCache(piece.data(), piece.size(), places[strand] + offset);
          offset += piece.size();
        }
      } else {
        reader.CopyTo(places[strand] + offset, bytes);
      }
    });
  }
}

void Operands::Commit() const {
  if (!is_staged() && (reduces_ || inputs_.empty())) return;
  for (const Places<std::byte>& places : outputs_) {
    for (size_t i = 0; i < places.size(); ++i) {
      const std::byte* const from = is_staged() ? stage_[i] : inputs_[0][i];
      if (places[i] == nullptr || from == nullptr || from == places[i]) continue;
      std::memcpy(places[i], from, flat_->strands()[i].bytes());
    }
  }
}

}  // namespace rowfleet::collective
