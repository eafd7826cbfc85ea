// Features let a fleet of two releases work during an upgrade.
//
// A feature is a named addition to the protocol that a server of an earlier release would ignore or
// misread, such as a new kind of table or of log entry. Peers list theirs when they connect. Before
// a client first uses a feature it calls ControlClient::RequireFeature(), and the controller
// enables the feature only if every server has it. From then on a server that lacks it cannot join.
//
// To add a feature, name it here and list it in OwnFeatures(). A name is never reused or dropped.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/status.h"

namespace rowfleet {

using Features = std::vector<std::string>;

// The server takes part in the scheme above. The first release has no features, not even this one.
inline constexpr const char* kFeatureGates = "feature_gates";

// The peer knows the spread placement of net/host/copy_placement.h. A fleet that has that placement
// enables the feature when it forms, and no other fleet does.
inline constexpr const char* kSpreadCopies = "spread_copies";

// The server can hold keyed tables. The controller enables it before it makes the first.
inline constexpr const char* kKeyedTables = "keyed_tables";

// The server can restore some of a checkpoint's tables, and leave the others.
inline constexpr const char* kPartialRestore = "partial_restore";

// The server can hold the graph's incoming edges, or its outgoing ones. A client enables each once
// it has opened them, and from then on every copy that joins loads them too.
inline constexpr const char* kGraphFeature = "graph";
inline constexpr const char* kOutgoingEdges = "outgoing_edges";

// The server can apply a push whose rows are 16-bit floats, to a table of float32.
inline constexpr const char* kNarrowPushes = "narrow_pushes";

// The server refuses every write to a table whose push handler is "read only".
inline constexpr const char* kReadOnlyTables = "read_only_tables";

template <typename List>
bool HasFeature(const List& features, std::string_view feature) {
  return std::find(features.begin(), features.end(), feature) != features.end();
}

Features OwnFeatures();

// Overrides OwnFeatures() for servers and clients that start from now on. With no argument, it
// removes the override.
void SetOwnFeaturesForTest(std::optional<Features> features = std::nullopt);

// UNIMPLEMENTED unless server `server_id`, which has the features `has`, has all of `needed`.
template <typename Has, typename Needed>
absl::Status CheckFeatures(int server_id, const Has& has, const Needed& needed) {
  for (const std::string& feature : needed) {
    if (HasFeature(has, feature)) continue;
    return absl::UnimplementedError(Cat("server ", server_id, " lacks the feature ", Quote(feature),
                                        "; upgrade it to a release that has that"));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
