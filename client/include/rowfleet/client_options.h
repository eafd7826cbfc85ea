// The options of Client::Connect().
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "rowfleet/tls.h"

namespace rowfleet {

struct ClientOptions {
  // The client's identity. Fields left unset are read from the environment variables of torchrun,
  // Open MPI or Slurm, and from ROWFLEET_JOB and ROWFLEET_ROLE. A client with no identity at all
  // forms a job of its own.
  std::string job = {};
  std::string role = {};         // "trainer" by default.
  std::optional<int> rank = {};  // If only a world size is known, the lowest free rank.
  int world_size = 0;            // The number of members of the role.

  // The world sizes of the job's other roles. Without them, a barrier over all roles and the
  // global rank know only the roles that have connected so far.
  std::map<std::string, int> roles = {};

  // An observer uses tables like any client, but is a member of no job.
  bool observer = false;

  // If unset, the token comes from ROWFLEET_TOKEN or ROWFLEET_TOKEN_FILE.
  std::optional<std::string> token = {};

  // Whether to pull and push through shared memory, where a server is on this host.
  bool same_host = true;

  // How long to wait for the fleet to come up, and to assign ranks if it does that.
  std::chrono::milliseconds connect_timeout = std::chrono::minutes(2);
  // How long to wait for a server to come back after its connection is lost.
  std::chrono::milliseconds outage_timeout = std::chrono::seconds(7);
  // How long a connected server may make no progress. A call that progresses has no time limit.
  std::chrono::milliseconds timeout = std::chrono::minutes(1);
  // How long to wait for members that are alive but slow, at a barrier or in a synchronous step.
  std::chrono::milliseconds barrier_timeout = std::chrono::minutes(30);

  // The bytes of rows in one message, from 64 B to 4 MiB. Results do not depend on it.
  // With its header, the default is just within what gRPC writes to a socket at once.
  size_t chunk_bytes = 1000 << 10;

  TlsOptions tls = {};
};

}  // namespace rowfleet
