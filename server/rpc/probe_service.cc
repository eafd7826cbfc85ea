#include "server/rpc/probe_service.h"

#include "net/services/link_probe.h"

namespace rowfleet {
namespace {

// A server sends test data only to a server of its own fleet, and only while the caller waits.
absl::Status ServeMeasure(ReplicaManager& manager, ServerStream& stream) {
  v1::MeasureRequest request;
  RF_RETURN_IF_ERROR(ReadWhole(stream, request));
  const FleetConfig& fleet = manager.server().options.fleet;
  const Duration span(request.milliseconds());
  if (request.server_id() < 0 || request.server_id() >= fleet.size() || span > kLongestProbe) {
    return InvalidArgument("cannot measure the link to server ", request.server_id(), " of ",
                           fleet.size(), " for ", FormatDuration(span));
  }
  WaitLimit limit = manager.Limit(ProbeTimeout(span));
  limit.watch = [&] { return stream.cancelled() ? absl::CancelledError() : absl::OkStatus(); };
  const Address& target = fleet.servers[request.server_id()];
  RF_ASSIGN_OR_RETURN(const v1::Measurement measurement,
                      Annotate(MeasureLink(target, manager.server().credentials, span, limit),
                               "its link to ", target.ToString()));
  WriteParts(stream, measurement);
  return absl::OkStatus();
}

}  // namespace

void AddProbeRoutes(Routes& routes, ReplicaManager& manager) {
  routes[kMeasure.path] =
      Route::Blocking([&](ServerStream& stream) { return ServeMeasure(manager, stream); });
  routes[kDrainPath] = Route::Blocking(ServeDrain);
}

}  // namespace rowfleet
