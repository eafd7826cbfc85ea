#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "net/wire/frame.h"
#include "server/replication/protocol/log.h"

namespace rowfleet {

// The bytes of a log entry, or of a piece of a snapshot. They are sent from where they lie in
// memory, without copying. state.proto says what the parts hold.
struct LogPayload : replication::Payload {
  size_t bytes() const override {
    size_t total = 4 << 10;  // Even the smallest keeps some of one of gRPC's read buffers.
    for (const Pieces& part : parts) total += TotalBytes(part);
    return total;
  }

  void Add(OutFrame frame) {
    parts.push_back({frame.bytes});
    owners->push_back(std::make_shared<Buffer>(std::move(frame.buffer)));
  }

  void Add(const google::protobuf::MessageLite& message) { Add(ToFrame(message)); }

  template <typename T>
  void AddCopy(std::span<const T> elements) {
    const auto copy = std::make_shared<std::vector<T>>(elements.begin(), elements.end());
    parts.push_back({std::as_bytes(std::span(*copy))});
    owners->push_back(copy);
  }

  template <typename T>
  std::vector<T> CopyOf(size_t part) const {
    PieceReader reader(parts.at(part));
    std::vector<T> elements(reader.remaining() / sizeof(T));
    reader.CopyTo(reinterpret_cast<std::byte*>(elements.data()), elements.size() * sizeof(T));
    return elements;
  }

  std::vector<Pieces> parts;

  // The owners must hold the parts' memory and nothing else, as gRPC may keep them after the server
  // is destroyed.
  using Owners = std::vector<std::shared_ptr<const void>>;
  std::shared_ptr<Owners> owners = std::make_shared<Owners>();
};

using LogPayloadPtr = std::shared_ptr<const LogPayload>;

}  // namespace rowfleet
