// The JSON of DGL's partition_graph(), which `rowfleet partition` writes too.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "rowfleet/partition_book.h"
#include "rowfleet/table_spec.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

inline constexpr const char* kDefaultNodeType = "_N";
inline constexpr const char* kDefaultEdgeType = "_N:_E:_N";

// The newest format version, under the JSON's key "rowfleet". A graph that names no types is still
// written as format 1.
inline constexpr int kPartitionFormat = 2;

struct PartConfig {
  struct Files {
    // Each is empty if the JSON names none.
    std::string node_features;
    std::string edge_features;
    std::string graph;
  };

  struct Table {
    TableSpec spec;     // Describes the whole table, under DGL's name for it.
    StoredTensor rows;  // Where this part's rows are stored.
  };

  // Reads only the JSON, not the files that it names.
  static absl::StatusOr<PartConfig> Load(const std::string& path);

  // Lists one part's tables, from the headers of its feature files. A part that has no nodes or
  // edges of some type may not list its features, which are then looked for in the other parts.
  absl::StatusOr<std::vector<Table>> TablesOf(int part) const;

  PartitionBook book;
  std::vector<Files> parts = {};
  std::set<std::string> bool_features = {};  // Keys of tensors that are stored as uint8.
  std::string path = {};
  std::string name = {};       // The graph's.
  std::string edge_list = {};  // The path of a .npy file with every edge's ends, if there is one.
  // Differs between partitionings that give out other ids. Empty if the JSON does not say.
  std::string numbering = {};
  // By policy: where the type's original ids are, with a slash at the end.
  std::map<std::string, std::string> id_folders = {};
  std::set<std::string> named_types = {};  // The policies whose nodes have names.
};

}  // namespace rowfleet
