// A GraphConnection puts the queries of graph.proto to the partitions that hold their ids. They run
// as ordinary operations, so they are retried like pulls, and a partition on this host is answered
// from its mapped index while the others work.
//
// Thread-safe. Every call blocks its own thread.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "client/api/client_core.h"
#include "sampling/graph_schema.h"

namespace rowfleet {

// An index that every partition has.
struct OpenIndex {
  v1::GraphIndexKey key;
  // Operations name it as their table. It has the id of the index's segments.
  std::shared_ptr<const TableHandle> handle;
  std::vector<size_t> segment_bytes;  // By partition.
};

// One query, on ids of any partitions.
struct GraphQuery {
  v1::GraphRequest request;  // Without its index.
  // The checked ids, and then each other list that has a number for each of them.
  std::vector<std::span<const int64_t>> columns;

  // For each id, once it has been asked: its count, its two ends, or two numbers for each edge.
  std::vector<std::span<const int64_t>> answers = {};
  std::vector<std::vector<std::byte>> replies = {};  // The memory of the answers.
};

class GraphConnection {
 public:
  // Waits until all partitions have loaded their incoming edges.
  static absl::StatusOr<std::unique_ptr<GraphConnection>> Open(std::shared_ptr<ClientCore> client);

  const std::string& name() const { return name_; }
  const GraphSchema& schema() const { return schema_; }
  const std::shared_ptr<ClientCore>& client() const { return client_; }

  // Waits until all partitions have the index. `key` needs no version: if it has tables, the index
  // is of their rows as they are now.
  absl::StatusOr<OpenIndex> Index(v1::GraphIndexKey key);

  absl::Status Ask(const OpenIndex& index, std::span<GraphQuery> queries) const;

 private:
  explicit GraphConnection(std::shared_ptr<ClientCore> client) : client_(std::move(client)) {}

  absl::StatusOr<std::shared_ptr<const TableHandle>> MakeHandle(TableId id) const;
  absl::StatusOr<std::vector<v1::GraphReply>> AskEveryPartition(v1::GraphRequest::Query query,
                                                                const v1::GraphIndexKey& key) const;

  const std::shared_ptr<ClientCore> client_;
  // These two are fixed once Open() returns.
  std::string name_;
  GraphSchema schema_;

  Mutex mutex_;
  // By the bytes of the key without its version.
  std::map<std::string, OpenIndex> indexes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
