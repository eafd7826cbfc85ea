// A FeaturePuller pulls the rows of a sample's nodes and edges from some tables, in one step or in
// several as the sample grows. A small step takes one round trip on the calling thread. A large one
// is cut into slices, which a pool's threads share. Used by one thread.
#pragma once

#include <functional>

#include "base/thread_pool.h"
#include "client/api/client_core.h"
#include "rowfleet/graph.h"

namespace rowfleet {

class FeaturePuller {
 public:
  // A step with fewer bytes is not worth a second thread.
  static constexpr size_t kSliceBytes = 12 << 20;

  // One table's ids so far, which begin with those of the last step.
  struct Wanted {
    Ids ids;
    size_t most = 0;  // At the table's first step with any ids: there will never be more than this.
  };

  // All arguments must outlive this object.
  FeaturePuller(ClientCore& client, std::span<const Table> tables, BufferPool& buffers,
                ThreadPool& pool)
      : client_(client), tables_(tables), buffers_(buffers), pool_(pool), rows_(tables.size()) {}

  // Pulls the rows of the ids that are new. The calling thread first runs `meanwhile`, if given.
  absl::Status Pull(std::span<const Wanted> wanted,
                    const std::function<absl::Status()>& meanwhile = nullptr);

  // Call it after the last step.
  std::vector<Subgraph::Rows> Take() const;

 private:
  struct PulledRows {
    std::shared_ptr<Buffer> memory;
    std::byte* data = nullptr;
    size_t count = 0;
  };

  absl::Status PullSlice(std::span<const Wanted> wanted, size_t slice, size_t slices) const;
  MutableTensorView ViewOf(size_t table, size_t first, size_t count) const;

  ClientCore& client_;
  const std::span<const Table> tables_;
  BufferPool& buffers_;
  ThreadPool& pool_;
  std::vector<PulledRows> rows_;
};

}  // namespace rowfleet
