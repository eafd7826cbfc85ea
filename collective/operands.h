#pragma once

#include <vector>

#include "collective/flat.h"
#include "collective/fold.h"
#include "collective/request.h"

namespace rowfleet::collective {

// The memory of one node's calls in one round, seen as the flat vector.
//
// No output may change before the verdict. Results that cannot wait for it, or that a failure must
// not leave half written, go to a stage, and from there to the outputs at Commit().
class Operands {
 public:
  // The requests agree on `terms`. They, `flat` and `stage` outlive it; the stage is grown if it
  // must be.
  static absl::StatusOr<Operands> Make(const v1::Terms& terms, const Flat& flat,
                                       const Lineup& lineup, std::span<Request> requests,
                                       Buffer& stage);

  bool is_staged() const { return !stage_.empty(); }

  // Adds this node's contributions to a chunk. They point into the callers' tensors.
  void AddInputs(const Chunk& chunk, std::vector<Payload>& inputs) const;

  // `is_warm` if the chunk's inputs have just been read.
  void Store(const Chunk& chunk, const Pieces& elements, bool is_warm = false) const;

  // Writes what the stage holds, and what this node sends to itself.
  void Commit() const;

 private:
  // Where each strand lies, or null.
  template <typename Byte>
  using Places = std::vector<Byte*>;

  explicit Operands(const Flat& flat) : flat_(&flat) {}

  bool Overlap() const;
  absl::Status Stage(Buffer& stage);

  const Flat* flat_;
  bool reduces_ = false;
  std::vector<Places<const std::byte>> inputs_;  // Only a reduction has several.
  std::vector<Places<std::byte>> outputs_;
  Places<std::byte> stage_;
};

}  // namespace rowfleet::collective
