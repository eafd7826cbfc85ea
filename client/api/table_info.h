#pragma once

#include "base/status.h"
#include "net/wire/table_codec.h"
#include "rowfleet/table.h"

namespace rowfleet {

inline absl::StatusOr<TableInfo> ToTableInfo(const v1::Table& table) {
  TableInfo info;
  RF_ASSIGN_OR_RETURN(info.spec, FromProto(table.spec()));
  for (const v1::Table::State& state : table.state()) info.state.push_back(state.name());
  return info;
}

}  // namespace rowfleet
