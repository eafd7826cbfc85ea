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

// Of what `rowfleet partition` writes. It stands in the JSON's "rowfleet".
inline constexpr int kPartitionFormat = 1;

struct PartConfig {
  struct Files {
    std::string node_features;
    std::string edge_features;
  };

  struct Table {
    TableSpec spec;     // Of the whole table, under DGL's name for it.
    StoredTensor rows;  // The part's.
  };

  // It reads no other file.
  static absl::StatusOr<PartConfig> Load(const std::string& path);

  // From the headers of one part's files.
  absl::StatusOr<std::vector<Table>> TablesOf(int part) const;

  PartitionBook book;
  std::vector<Files> parts = {};
  std::set<std::string> bool_features = {};  // Keys of tensors that are stored as uint8.
};

}  // namespace rowfleet
