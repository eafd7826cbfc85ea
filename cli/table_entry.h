#pragma once

#include <optional>
#include <string>

#include "base/document.h"
#include "rowfleet/preload.h"

namespace rowfleet {

// One of a fleet.yaml's tables.
struct TableEntry {
  // It opens no other file. `config` is the path of the one that holds the entry.
  static absl::StatusOr<TableEntry> Read(const Field& entry, const std::string& config);

  absl::Status AddTo(ServerOptions& options) const;

  TableSpec spec;
  std::optional<TableFile> file;
  std::string place;
};

}  // namespace rowfleet
