#include "cli/serve_arguments.h"

namespace rowfleet {

std::vector<std::string> ServeArguments(const char* verb, const ServeFlags& flags) {
  std::vector<std::string> arguments = {verb,
                                        flags.insecure ? "--insecure" : "--insecure=false",
                                        flags.mutual_tls ? "--mutual-tls" : "--mutual-tls=false",
                                        Cat("--metrics-port=", flags.metrics_port),
                                        Cat("--max-tables=", flags.max_tables),
                                        Cat("--max-clients=", flags.max_clients),
                                        Cat("--copies=", flags.fleet.copies),
                                        Cat("--min-copies=", flags.min_copies),
                                        Cat("--lease=", flags.lease_seconds),
                                        Cat("--failure-timeout=", flags.failure_timeout_seconds),
                                        Cat("--max-lag=", flags.max_lag_seconds),
                                        Cat("--log-tail=", flags.log_tail),
                                        Cat("--rebalance-after=", flags.rebalance_after_seconds),
                                        Cat("--handover-timeout=", flags.handover_timeout_seconds),
                                        Cat("--num-clients=", flags.num_clients),
                                        Cat("--client-timeout=", flags.client_timeout_seconds),
                                        Cat("--handler-timeout=", flags.handler_timeout_seconds),
                                        Cat("--threads=", flags.threads),
                                        Cat("--max-memory=", flags.max_memory),
                                        Cat("--device=", flags.device),
                                        Cat("--bandwidth=", flags.bandwidth),
                                        Cat("--checkpoint-every=", flags.checkpoint_every_seconds),
                                        Cat("--keep-checkpoints=", flags.keep_checkpoints)};
  arguments.insert(
      arguments.end(),
      {flags.checkpoint_incremental ? "--checkpoint-incremental" : "--checkpoint-incremental=false",
       Cat("--checkpoint-timeout=", flags.checkpoint_timeout_seconds),
       Cat("--checkpoint-buffer=", flags.checkpoint_buffer)});
  for (const std::string& plugin : flags.plugins) arguments.push_back(Cat("--plugin=", plugin));
  for (const std::string& ids : flags.restore_ids) arguments.push_back(Cat("--restore-ids=", ids));
  if (!flags.restore_part_config.empty())
    arguments.push_back(Cat("--restore-part-config=", flags.restore_part_config));
  for (const auto& [flag, value] : {std::pair("--config", flags.fleet.config),
                                    {"--ip-config", flags.fleet.ip_config},
                                    {"--token-file", flags.fleet.token_file},
                                    {"--tls-ca", flags.fleet.tls.ca},
                                    {"--tls-cert", flags.fleet.tls.cert},
                                    {"--tls-key", flags.fleet.tls.key},
                                    {"--tls-name", flags.fleet.tls.name},
                                    {"--etcd-ca", flags.etcd_tls.ca},
                                    {"--etcd-cert", flags.etcd_tls.cert},
                                    {"--etcd-key", flags.etcd_tls.key},
                                    {"--part-config", flags.part_config},
                                    {"--checkpoint-dir", flags.checkpoint_dir},
                                    {"--restore", flags.restore},
                                    {"--bind", flags.bind},
                                    {"--coordinator", flags.coordinator}}) {
    if (!value.empty()) {
      arguments.push_back(Cat(flag, "=", value));
    } else if (!flags.fleet.config.empty()) {
      arguments.insert(arguments.end(), {flag, ""});
    }
  }
  return arguments;
}

}  // namespace rowfleet
