#include "server/startup.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/status.h"
#include "net/host/copy_placement.h"
#include "net/security/certificates.h"
#include "net/wire/session_protocol.h"
#include "server/storage/table_builder.h"

namespace rowfleet {
namespace {

absl::Status CheckCheckpointOptions(const ServerOptions& options) {
  if (options.checkpoint_every < Duration(0) || options.keep_checkpoints < 0) {
    return InvalidArgument("--checkpoint-every and --keep-checkpoints cannot be negative");
  }
  if (options.checkpoint_timeout <= Duration(0)) {
    return InvalidArgument("--checkpoint-timeout must be above zero");
  }
  if (options.checkpoint_dir.empty()) {
    if (options.restore.empty() && options.checkpoint_every == Duration(0)) return absl::OkStatus();
    return InvalidArgument("--restore and --checkpoint-every need a --checkpoint-dir");
  }
  // The directory is not created here: after a typing mistake or a failed mount, the fleet would
  // start afresh.
  std::error_code ignored;
  if (std::filesystem::is_directory(options.checkpoint_dir, ignored)) return absl::OkStatus();
  return InvalidArgument("--checkpoint-dir ", Quote(options.checkpoint_dir),
                         " is not a directory; make it first");
}

absl::Status CheckFailureTimeouts(const ServerOptions& options) {
  constexpr Duration kShortestLease(30);
  if (options.lease < kShortestLease) {
    return InvalidArgument("--lease is ", FormatDuration(options.lease), ", and must be at least ",
                           FormatDuration(kShortestLease));
  }
  if (options.failure_timeout / 3 < options.lease || options.failure_timeout > kLongestWait) {
    return InvalidArgument("--failure-timeout is ", FormatDuration(options.failure_timeout),
                           ", and must be from three times --lease, which is ",
                           FormatDuration(options.lease), ", to a year");
  }
  if (options.max_lag < options.lease || options.max_lag > kLongestWait) {
    return InvalidArgument("--max-lag is ", FormatDuration(options.max_lag),
                           ", and must be from --lease to a year");
  }
  if (options.rebalance_after < Duration(0) || options.rebalance_after > kLongestWait)
    return InvalidArgument("--rebalance-after must be from 0 to a year");
  if (options.handover_timeout < Duration(0) || options.handover_timeout > kLongestWait)
    return InvalidArgument("--handover-timeout must be from 0 to a year");
  return absl::OkStatus();
}

absl::Status CheckOptions(const ServerOptions& options) {
  RF_RETURN_IF_ERROR(CheckFailureTimeouts(options));
  RF_RETURN_IF_ERROR(CheckServerId(options));
  RF_RETURN_IF_ERROR(CheckCheckpointOptions(options));
  if (options.num_clients < 0 || options.threads < 0) {
    return InvalidArgument("the numbers of clients and of threads cannot be negative");
  }
  if (options.max_tables < 1 || options.max_clients < std::max(options.num_clients, 1)) {
    return InvalidArgument("--max-tables and --max-clients must be 1 or more, and allow for",
                           " --num-clients");
  }
  if (options.client_timeout < 2 * kHeartbeatPeriod || options.client_timeout > kLongestWait) {
    return InvalidArgument("the client timeout must be from ", FormatDuration(2 * kHeartbeatPeriod),
                           ", which is two heartbeats, to a year");
  }
  if (options.handler_timeout <= Duration(0) || options.handler_timeout > kLongestWait) {
    return InvalidArgument("the handler timeout must be from a millisecond to a year");
  }
  if (options.min_copies < 1 || options.min_copies > options.fleet.copies) {
    return InvalidArgument("--min-copies is ", options.min_copies, ", outside [1, ",
                           options.fleet.copies, "], the copies that the fleet has");
  }
  if (!(options.bandwidth >= 0 && options.bandwidth <= 1e9)) {
    return InvalidArgument("--bandwidth is ", options.bandwidth, ", and must be Gbit/s from 0 up");
  }
  if (options.metrics_port < 0 || MetricsPortOf(options) > 65535) {
    return InvalidArgument("--metrics-port ", options.metrics_port, " leaves this server no port");
  }
  RF_RETURN_IF_ERROR(ViewStoreOf(options).status());
  if (options.book && options.book->partitions() != options.fleet.partitions()) {
    return InvalidArgument("the partition book has ", options.book->partitions(),
                           " partitions, and the fleet has ", options.fleet.partitions());
  }
  std::set<std::string> names;
  for (const PreloadedTable& table : options.tables) {
    const std::string context = DescribePreloading(table);
    RF_RETURN_IF_ERROR(Annotate(CheckTableSpec(table.spec), context));
    if (table.spec.keyed ? table.fill != nullptr : table.load != nullptr) {
      return InvalidArgument(context, ": a dense table gets its rows from a fill, and a keyed one,",
                             " which starts with no ids to fill, from a load");
    }
    if (!names.insert(table.spec.name).second)
      return InvalidArgument(context, ": the name is used twice");
  }
  return absl::OkStatus();
}

// A host of the fleet other than this one, if there is any.
std::optional<std::string> FindOtherHost(const ServerOptions& options, const ThisHost& this_host) {
  // The server's own address counts as this host even where address translation hides that.
  std::set<std::string> seen = {options.fleet.servers[options.server_id].host};
  for (const Address& server : options.fleet.servers) {
    if (seen.insert(server.host).second && !this_host.IsNamed(server.host)) return server.host;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<Address>> ListenAddresses(const Address& wanted,
                                                     const ThisHost& this_host) {
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> ips, Resolve(wanted.host));
  std::vector<Address> addresses;
  for (const std::string& ip : ips) {
    // A name may stand for ::1 too on a host that has IPv6 switched off.
    const bool usable = this_host.HasIp(ip) && BindTcp({ip, 0}).ok();
    if (usable) addresses.push_back({ip, wanted.port});
  }
  if (addresses.empty()) return FailedPrecondition(wanted.host, " is not an address of this host");
  return addresses;
}

// Debian gives a host's own name a loopback address, which the other hosts could not reach.
bool IsHiddenByName(const Address& own, const std::vector<Address>& listen) {
  const auto is_loopback = [](const Address& address) { return IsLoopback(address.host); };
  return !IsIpAddress(own.host) && std::ranges::all_of(listen, is_loopback);
}

absl::StatusOr<StartupPlan> PlanAuthentication(const ServerOptions& options) {
  RF_ASSIGN_OR_RETURN(const Credentials own, Credentials::Resolve(options.token, options.tls));
  if (own.tls == nullptr ? options.mutual_tls : own.tls->certificate.empty()) {
    return InvalidArgument("to serve TLS takes --tls-ca, --tls-cert and --tls-key");
  }
  if (own.tls != nullptr) RF_RETURN_IF_ERROR(CheckTrusted(*own.tls, CertificateUse::kServer));
  if (options.mutual_tls) {
    RF_RETURN_IF_ERROR(Annotate(CheckTrusted(*own.tls, CertificateUse::kClient),
                                "under mutual TLS, servers are each other's clients"));
  }
  return StartupPlan{.authenticator = {own.token, options.insecure, own.tls, options.mutual_tls},
                     .credentials = own};
}

// etcd is never shown the token, and is never called in the clear by a fleet that has TLS.
absl::StatusOr<Credentials> ViewStoreCredentials(const ServerOptions& options,
                                                 const Credentials& own) {
  RF_ASSIGN_OR_RETURN(std::shared_ptr<const Tls> tls,
                      Annotate(Tls::Load(options.etcd_tls), "etcd"));
  if (!ViewStoreOf(options)->etcd_prefix) {
    if (tls == nullptr) return own;
    return InvalidArgument("--etcd-ca is for a --coordinator etcd://...");
  }
  if (tls == nullptr && own.tls != nullptr) {
    tls = std::make_shared<Tls>(Tls{own.tls->authorities, own.tls->certificate, own.tls->key});
  }
  return Credentials{.tls = std::move(tls)};
}

}  // namespace

absl::Status CheckServerId(const ServerOptions& options) {
  RF_RETURN_IF_ERROR(options.fleet.Check());
  const int servers = options.fleet.size();
  if (options.server_id >= 0 && options.server_id < servers) return absl::OkStatus();
  return InvalidArgument("server id ", options.server_id, " is outside [0, ", servers,
                         "), the servers of the ip_config");
}

absl::StatusOr<StartupPlan> PlanStartup(const ServerOptions& options) {
  RF_RETURN_IF_ERROR(CheckOptions(options));
  RF_ASSIGN_OR_RETURN(StartupPlan plan, PlanAuthentication(options));
  RF_ASSIGN_OR_RETURN(plan.view_store_credentials, ViewStoreCredentials(options, plan.credentials));

  const Address& own = options.fleet.servers[options.server_id];
  const ThisHost& this_host = plan.authenticator.this_host;
  if (options.bind.empty()) {
    const absl::StatusOr<std::vector<Address>> listen = ListenAddresses(own, this_host);
    if (!listen.ok()) {
      return FailedPrecondition(
          "server ", options.server_id, " is at ", own.ToString(), ", but ",
          listen.status().message(),
          "; check the server id, or, if that address is forwarded here, pass --bind 0.0.0.0");
    }
    plan.listen = *listen;
  } else {
    RF_ASSIGN_OR_RETURN(const Address bind,
                        Annotate(Address::Parse(options.bind, own.port), "--bind"));
    RF_ASSIGN_OR_RETURN(plan.listen, Annotate(ListenAddresses(bind, this_host), "--bind"));
  }

  const std::optional<std::string> other = FindOtherHost(options, this_host);
  if (other && !plan.authenticator.admits_other_hosts()) {
    return FailedPrecondition("the fleet spans several hosts (", *other,
                              " is not this one) and has no token; set ROWFLEET_TOKEN to the same",
                              " secret everywhere, or pass --insecure to admit anyone");
  }
  if (other && options.bind.empty() && IsHiddenByName(own, plan.listen)) {
    plan.listen = {{"0.0.0.0", own.port}};
  }
  if (plan.authenticator.tls != nullptr) {
    Tls tls = *plan.authenticator.tls;
    RF_RETURN_IF_ERROR(CheckNames(tls, tls.NameAt(own)));
    tls.aliases[plan.listen.front().ToString()] = own.host;  // It calls itself there.
    plan.credentials.tls = std::make_shared<Tls>(std::move(tls));
  }
  return plan;
}

absl::StatusOr<StartupPlan> PlanCoordinator(const Address& address, const ServerOptions& options) {
  RF_ASSIGN_OR_RETURN(StartupPlan plan, PlanAuthentication(options));
  RF_ASSIGN_OR_RETURN(plan.listen, ListenAddresses(address, plan.authenticator.this_host));
  if (plan.authenticator.admits_other_hosts() && address.host != "localhost" &&
      IsHiddenByName(address, plan.listen)) {
    plan.listen = {{"0.0.0.0", address.port}};
  }
  return plan;
}

int64_t MetricsPortOf(const ServerOptions& options) {
  if (options.metrics_port == 0) return 0;
  const auto own = options.fleet.servers.begin() + options.server_id;
  return options.metrics_port +
         std::ranges::count(options.fleet.servers.begin(), own, own->host, &Address::host);
}

std::string DescribeCopies(const ServerOptions& options) {
  const FleetConfig& fleet = options.fleet;
  const ViewStoreAddress store = *ViewStoreOf(options);
  std::string text = Cat("with ", fleet.copies, " copies, tables take ", fleet.copies,
                         " times their size in memory; the view store is ", store.ToString());
  if (const std::string shared = DescribeSharedHosts(fleet); !shared.empty()) {
    return Cat(text, "; ", shared);
  }
  const std::string& host = store.endpoints[0].host;
  if (store.endpoints.size() > 1 || std::ranges::count(fleet.servers, host, &Address::host) == 0) {
    return text;
  }
  return Cat(text, "; to survive the loss of all of ", host,
             " takes an etcd cluster, or a coordinator on another host");
}

}  // namespace rowfleet
