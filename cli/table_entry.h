#pragma once

#include <optional>
#include <string>

#include "base/document.h"
#include "rowfleet/preload.h"

namespace rowfleet {

// One of a fleet.yaml's tables.
struct TableEntry {
  // Parses `entry` without opening any file. `config` is the path of the fleet.yaml that holds it.
  static absl::StatusOr<TableEntry> Read(const Field& entry, const std::string& config);

  absl::Status AddTo(ServerOptions& options) const;

  TableSpec spec;
  std::optional<TableFile> file;
  std::string place;
};

}  // namespace rowfleet
