// What `rowfleet status` prints. Its text is made from its JSON, so the two agree.
#pragma once

#include <string>

#include "cli/json_output.h"
#include "cli/survey.h"

namespace rowfleet {

// Its "servers" and "tables".
absl::StatusOr<Json> DescribeFleet(const Survey& survey);

// Those, and any "traffic" and "barriers".
std::string FormatReport(const Json& report, const Survey& survey);

}  // namespace rowfleet
