#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "rowfleet/tls.h"

namespace rowfleet {

struct ClientOptions {
  // Who this client is. What is left out comes from the variables of torchrun, Open MPI or Slurm,
  // and from ROWFLEET_JOB and ROWFLEET_ROLE. A client with none of it is a job of its own.
  std::string job = {};
  std::string role = {};         // "trainer" by default.
  std::optional<int> rank = {};  // With only a world size, the lowest rank that is free.
  int world_size = 0;            // Of the role.

  // The world sizes of the job's other roles. Without them, a barrier over all roles and the
  // global rank know only the roles that have connected so far.
  std::map<std::string, int> roles = {};

  // An observer uses tables like any client, but is a member of no job.
  bool observer = false;

  // Unset, it comes from ROWFLEET_TOKEN or ROWFLEET_TOKEN_FILE.
  std::optional<std::string> token = {};

  // Whether to pull straight from the memory of servers on this host.
  bool same_host = true;

  // For the fleet to come up, and to deal ranks if it does.
  std::chrono::milliseconds connect_timeout = std::chrono::minutes(2);
  // For a server whose connection is lost to come back.
  std::chrono::milliseconds outage_timeout = std::chrono::seconds(7);
  // For a connected server to make any progress. A call that does may take as long as it needs.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  // For members that are alive but slow, at a barrier or in a synchronous step.
  std::chrono::milliseconds barrier_timeout = std::chrono::minutes(30);

  // The bytes of rows in one message, from 64 B to 4 MiB. Results do not depend on it.
  // With its header, the default is just within what gRPC writes to a socket at once.
  size_t chunk_bytes = 1000 << 10;

  TlsOptions tls = {};
};

}  // namespace rowfleet
