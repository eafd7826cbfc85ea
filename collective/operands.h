#pragma once

#include <vector>

#include "collective/chunk_reducer.h"
#include "collective/collective_call.h"
#include "collective/flat_layout.h"

namespace rowfleet::collective {

// The memory of one node's calls in one round, seen as the flat vector.
//
// No output may change before the verdict. Results that cannot wait for it, or that a failure must
// not leave half written, go to a stage, and from there to the outputs at Commit().
class Operands {
 public:
  // The requests agree on `signature`. They, `layout` and `staging` outlive it; the stage is grown
  // if it must be.
  static absl::StatusOr<Operands> Make(const v1::Terms& signature, const FlatLayout& layout,
                                       const GroupInfo& group, std::span<CollectiveCall> calls,
                                       Buffer& staging);

  bool is_staged() const { return !staging_.empty(); }

  // Adds this node's contributions to a chunk. They point into the callers' tensors.
  void AddInputs(const Chunk& chunk, std::vector<Payload>& inputs) const;

  // `is_warm` if the chunk's inputs have just been read.
  void Store(const Chunk& chunk, const Pieces& elements, bool is_warm = false) const;

  // Writes what the stage holds, and what this node sends to itself.
  void Commit() const;

 private:
  // Where each strand lies, or null.
  template <typename Byte>
  using Pointers = std::vector<Byte*>;

  explicit Operands(const FlatLayout& layout) : layout_(&layout) {}

  bool Overlap() const;
  absl::Status SetUpStaging(Buffer& staging);

  const FlatLayout* layout_;
  bool reduces_ = false;
  std::vector<Pointers<const std::byte>> inputs_;  // Only a reduction has several.
  std::vector<Pointers<std::byte>> outputs_;
  Pointers<std::byte> staging_;
};

}  // namespace rowfleet::collective
