// The in-memory log of one copy, and its entries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "base/time.h"
#include "server/replication/protocol/view.h"

namespace rowfleet::replication {

// Entries are numbered from 1.
using Index = uint64_t;

// What is replicated. The protocol looks only at its size.
struct Payload {
  virtual ~Payload() = default;
  virtual size_t bytes() const = 0;
};
using PayloadPtr = std::shared_ptr<const Payload>;

// The place in the log at which one piece of the state is copied to a joiner.
struct Marker {
  ReplicaId joiner;
  uint64_t piece;  // From 0.
};

// One entry of the log, with either a payload or a marker. Two entries with the same index and term
// are identical.
struct Record {
  size_t bytes() const { return sizeof(Record) + (payload == nullptr ? 0 : payload->bytes()); }

  uint64_t term;
  PayloadPtr payload = nullptr;
  std::optional<Marker> marker = {};
};

// The entries that some copy may still need.
//
//   first - 1 <= applied <= released <= committed <= last
class Log {
 public:
  struct Slot {
    Record record;
    Time appended;
    size_t bytes_through;  // Of all entries up to this one, including those that were dropped.
    Time applied = {};
  };

  // An empty log, in which all entries before `first` count as applied.
  explicit Log(Index first = 1)
      : committed(first - 1), released(committed), applied(committed), first_(first) {}

  Index first() const { return first_; }
  Index last() const { return first_ + slots_.size() - 1; }
  size_t bytes() const { return BytesAfter(0); }
  size_t BytesAfter(Index index) const { return BytesThrough(last()) - BytesThrough(index); }

  Slot& operator[](Index index) { return slots_.at(index - first_); }
  const Slot& operator[](Index index) const { return slots_.at(index - first_); }

  Index Append(Record record, Time now) {
    const size_t bytes_through = BytesThrough(last()) + record.bytes();
    slots_.push_back({std::move(record), now, bytes_through});
    return last();
  }

  void DropAfter(Index index) {
    while (last() > index) slots_.pop_back();
  }

  void DropThrough(Index index) {
    for (; first_ <= index; ++first_, slots_.pop_front())
      dropped_bytes_ = slots_.front().bytes_through;
  }

  Index committed;  // Every member holds the entries up to here, as far as this copy knows.
  Index released;   // The host has been told to apply the entries up to here.
  Index applied;    // The host has reported the entries up to here as applied.

 private:
  size_t BytesThrough(Index index) const {
    return index < first_ ? dropped_bytes_ : (*this)[index].bytes_through;
  }

  Index first_;
  std::deque<Slot> slots_;
  size_t dropped_bytes_ = 0;
};

}  // namespace rowfleet::replication
