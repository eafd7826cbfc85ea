#pragma once

#include <vector>

#include "collective/chunk_reducer.h"
#include "collective/collective_call.h"
#include "collective/flat_layout.h"

namespace rowfleet::collective {

// Maps chunks of the flat vector to the input and output tensors of one node's calls in one round.
// Only the communicator's worker thread uses it.
//
// No output may change before the verdict. Results go to a staging buffer, and from there to the
// outputs at Commit(), if the round is too small to be worth waiting for the verdict, if a call is
// all-or-nothing, or if tensors overlap. Otherwise Store() writes straight to the outputs, and the
// caller must have the verdict first.
class Operands {
 public:
  // All `calls` must match `signature`. `calls`, `layout` and `staging` must outlive this object.
  // `staging` is grown if it is too small.
  static absl::StatusOr<Operands> Make(const v1::Terms& signature, const FlatLayout& layout,
                                       const GroupInfo& group, std::span<CollectiveCall> calls,
                                       Buffer& staging);

  bool is_staged() const { return !staging_.empty(); }

  // Appends this node's contributions to `chunk` to `inputs`. They point into the callers' tensors.
  void AddInputs(const Chunk& chunk, std::vector<Payload>& inputs) const;

  // Writes a chunk's result. Pass `is_warm` if the chunk's inputs have just been read; otherwise a
  // large round's writes bypass the cache.
  void Store(const Chunk& chunk, const Pieces& elements, bool is_warm = false) const;

  // Copies the staged results, and the data that this node sends to itself, to the outputs.
  void Commit() const;

 private:
  // The address of each extent of the layout, or null for an extent that is absent.
  template <typename Byte>
  using Pointers = std::vector<Byte*>;

  explicit Operands(const FlatLayout& layout) : layout_(&layout) {}

  bool Overlap() const;
  absl::Status SetUpStaging(Buffer& staging);

  const FlatLayout* layout_;
  bool reduces_ = false;
  std::vector<Pointers<const std::byte>> inputs_;  // Only a reduction has more than one.
  std::vector<Pointers<std::byte>> outputs_;
  Pointers<std::byte> staging_;
};

}  // namespace rowfleet::collective
