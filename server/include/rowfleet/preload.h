// Tables whose rows come from files. Each server reads only its own rows, a few MB at a time, and
// one that starts as a backup reads none. So set the options' fleet and server id first.
#pragma once

#include <optional>
#include <string>

#include "rowfleet/server.h"

namespace rowfleet {

// Gives `options` the book and the features of what DGL's partition_graph() or `rowfleet partition`
// wrote, as tables such as "node~user~x".
absl::Status AddPartConfig(const std::string& path, ServerOptions& options);

// A .npy or safetensors file whose row i is that of id i. For a keyed table, it is a safetensors
// file whose row i is that of element i of its tensor "keys", which is int64 or uint64.
struct TableFile {
  std::string path;
  // Among several. The default is the table's name, or "rows" for a keyed table.
  std::string tensor = {};
  std::optional<DType> dtype = {};  // If it is set, the file must have it.
};

// The table has the file's dtype and shape. If `spec` has a shape, the file must have it, though
// for a keyed table with any number of rows.
absl::Status AddTableFromFile(TableSpec spec, const TableFile& file, ServerOptions& options);

}  // namespace rowfleet
