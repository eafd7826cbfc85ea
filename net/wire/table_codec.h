// Converts between the messages of tables.proto and the library's own types.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/policy.h"
#include "rowfleet/table_spec.h"
#include "rowfleet/v1/tables.pb.h"

namespace rowfleet {

v1::Handler ToProto(const Handler& handler);
absl::StatusOr<Handler> FromProto(const v1::Handler& proto, const Handler& if_unnamed);

// `spec` must have passed CheckTableSpec().
v1::TableSpec ToProto(const TableSpec& spec);
// The result has passed CheckTableSpec().
absl::StatusOr<TableSpec> FromProto(const v1::TableSpec& proto);

// The policy without a map's owners, which may be large.
v1::Policy ToOutline(const Policy& policy);
// Merged, the parts are the whole policy. Each fits in a message.
std::vector<v1::Policy> ToParts(const Policy& policy);
absl::StatusOr<Policy> FromProto(const v1::Policy& proto);

}  // namespace rowfleet
