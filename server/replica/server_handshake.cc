#include "server/replica/server_handshake.h"

#include "base/status.h"
#include "net/wire/handshake.h"
#include "server/replication/view_store/view_store.h"

namespace rowfleet {
namespace {

v1::Greeting GreetingFor(const ServerOptions& options) {
  v1::Greeting greeting = MakeGreeting(options.fleet);
  greeting.set_server_id(options.server_id);
  greeting.set_copies(options.fleet.copies);
  greeting.set_min_copies(options.min_copies);
  greeting.set_mutual_tls(options.mutual_tls);
  if (options.fleet.copies > 1) greeting.set_view_store(ViewStoreOf(options)->ToString());
  return greeting;
}

}  // namespace

v1::Greeting MakeServerGreeting(const ServerContext& server) {
  v1::Greeting greeting = GreetingFor(server.options);
  greeting.mutable_features()->Assign(server.features.begin(), server.features.end());
  return greeting;
}

absl::Status CheckServerGreeting(const v1::Greeting& greeting, const ServerOptions& options) {
  if (greeting.has_mutual_tls() && greeting.mutual_tls() != options.mutual_tls) {
    return FailedPrecondition("only one of servers ", greeting.server_id(), " and ",
                              options.server_id, " has --mutual-tls");
  }
  if (greeting.view_store().empty()) return absl::OkStatus();
  const v1::Greeting own = GreetingFor(options);
  const auto differ = [&](const char* flag, const auto& theirs, const auto& ours) {
    return FailedPrecondition("server ", greeting.server_id(), " has ", flag, " ", theirs,
                              ", and server ", options.server_id, " has ", ours);
  };
  if (greeting.view_store() != own.view_store()) {
    return differ("--coordinator", Quote(greeting.view_store()), Quote(own.view_store()));
  }
  if (greeting.min_copies() == own.min_copies()) return absl::OkStatus();
  return differ("--min-copies", greeting.min_copies(), own.min_copies());
}

}  // namespace rowfleet
