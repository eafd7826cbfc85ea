// The JSON of DGL's partition_graph(), which `rowfleet partition` writes too.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "rowfleet/partition_book.h"
#include "rowfleet/table_spec.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

inline constexpr const char* kDefaultNodeType = "_N";
inline constexpr const char* kDefaultEdgeType = "_N:_E:_N";

// The format version that `rowfleet partition` writes, under the JSON's key "rowfleet".
inline constexpr int kPartitionFormat = 1;

struct PartConfig {
  struct Files {
    std::string node_features;
    std::string edge_features;
  };

  struct Table {
    TableSpec spec;     // Describes the whole table, under DGL's name for it.
    StoredTensor rows;  // Where this part's rows are stored.
  };

  // Reads only the JSON, not the files that it names.
  static absl::StatusOr<PartConfig> Load(const std::string& path);

  // Lists one part's tables, from the headers of its feature files.
  absl::StatusOr<std::vector<Table>> TablesOf(int part) const;

  PartitionBook book;
  std::vector<Files> parts = {};
  std::set<std::string> bool_features = {};  // Keys of tensors that are stored as uint8.
};

}  // namespace rowfleet
