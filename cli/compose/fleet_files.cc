#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "cli/compose/files.h"

namespace rowfleet::compose {
namespace {

constexpr const char* kPreamble = R"(name: rowfleet

x-container: &container
  image: ${ROWFLEET_IMAGE:-rowfleet}
  pull_policy: never  # The token service builds it.
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-member: &member
  <<: *container
  depends_on:
    token: {condition: service_completed_successfully}
  configs:
    - {source: fleet, target: /etc/rowfleet/fleet.yaml}
    - {source: ip_config, target: /etc/rowfleet/ip_config.txt}

x-environment: &environment
  ROWFLEET_TOKEN_FILE: /run/rowfleet/token

x-server: &server
  <<: *member
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    <<: *environment{coordinator}
  volumes:
    - token:/run/rowfleet:ro
    - checkpoints:/var/lib/rowfleet/checkpoints

# A restore, or a copy from the primary, may take minutes.
x-health: &health {interval: 5s, timeout: 5s, retries: 3, start_period: 30m}
)";

constexpr const char* kTrainerPreamble = R"(
x-trainer: &trainer
  <<: *member
  command: [link_prediction, /etc/rowfleet/ip_config.txt]
  restart: on-failure:3
  volumes:
    - token:/run/rowfleet:ro
  depends_on:
)";

constexpr const char* kTokenService = R"(
services:
  # Makes the fleet's secret, once.
  token:
    <<: *container
    pull_policy: missing
    build:
      context: ${ROWFLEET_SOURCE:-..}
      dockerfile: deploy/Dockerfile
    network_mode: none
    working_dir: /run/rowfleet
    command: [sh, -ec, "[ -s token ] || { head -c 32 /dev/urandom | base64 >new; mv new token; }"]
    volumes:
      - token:/run/rowfleet
)";

constexpr const char* kCoordinatorService = R"(
  coordinator:
    <<: *member
    hostname: coordinator
    command: [rowfleet, coordinator, "--bind=0.0.0.0:30050", --state=/var/lib/rowfleet/views/state]
    restart: unless-stopped
    environment: *environment
    volumes:
      - token:/run/rowfleet:ro
      - views:/var/lib/rowfleet/views
    healthcheck: {<<: *health, test: [CMD, rowfleet, health, coordinator]}
)";

constexpr const char* kServerService = R"(
  server{n}:
    <<: *server
    hostname: server{n}
    command: [rowfleet, server, --config=/etc/rowfleet/fleet.yaml, --server-id={n}]
    healthcheck: {<<: *health, test: [CMD, rowfleet, health, --in-sync, server{n}]}
)";

constexpr const char* kTrainerService = R"(
  trainer{n}:
    <<: *trainer
    hostname: trainer{n}
    environment: {<<: *environment, ROWFLEET_JOB: demo, RANK: {n}, WORLD_SIZE: {trainers}}
)";

constexpr const char* kStorage = R"(
configs:
  fleet: {file: fleet.yaml}
  ip_config: {file: ip_config.txt}

volumes:
  token:
  checkpoints:
)";

constexpr const char* kServerSettings = R"(bind: 0.0.0.0
checkpoint_dir: /var/lib/rowfleet/checkpoints
checkpoint_every: 60
keep_checkpoints: 3
restore: latest
)";

constexpr const char* kGpuOverride =
    R"(# Tables on GPUs: docker compose -f compose.yaml -f compose.gpu.yaml up
# Every server takes the first GPU. To spread them, give each its own device_ids in place of count.
# Servers that share a GPU need its default compute mode. CUDA 13 needs driver 580 or later; for an
# older driver, name a CUDA 12 toolkit in CUDA_IMAGE. CUDAARCHS chooses the GPUs to compile for.
x-gpu: &gpu
  image: ${ROWFLEET_IMAGE:-rowfleet}-cuda
  environment:
    ROWFLEET_DEVICE: cuda:0
  depends_on:
    cuda-image: {condition: service_completed_successfully}
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu, compute]}

services:
  cuda-image:
    image: ${ROWFLEET_IMAGE:-rowfleet}-cuda
    build:
      context: ${ROWFLEET_SOURCE:-..}
      dockerfile: deploy/Dockerfile
      args: [VARIANT=cuda, CUDA_IMAGE, CUDAARCHS]
    network_mode: none
    command: [rowfleet, --version]

)";

constexpr const char* kEtcdOverride =
    R"(# Views in etcd: docker compose -f compose.yaml -f compose.etcd.yaml up
x-in-etcd: &in-etcd
  environment:
    ROWFLEET_COORDINATOR: etcd://etcd0,etcd1,etcd2
  networks: [default, views]

x-etcd: &etcd
  image: gcr.io/etcd-development/etcd:v3.5.21
  restart: unless-stopped
  environment:
    ETCD_DATA_DIR: /var/lib/etcd
    ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
    ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
    ETCD_INITIAL_CLUSTER: etcd0=http://etcd0:2380,etcd1=http://etcd1:2380,etcd2=http://etcd2:2380
    ETCD_AUTO_COMPACTION_RETENTION: 24h
  # It has no authentication here, so it is on a network that only the servers share.
  networks: [views]

services:
  coordinator:
    profiles: [unused]
)";

constexpr const char* kEtcdService = R"(
  etcd{n}:
    <<: *etcd
    hostname: etcd{n}
    command:
      - etcd
      - --name=etcd{n}
      - --advertise-client-urls=http://etcd{n}:2379
      - --initial-advertise-peer-urls=http://etcd{n}:2380
    volumes:
      - etcd{n}:/var/lib/etcd
)";

std::string ComposeFile(const Size& size) {
  std::string text = Cat("# From rowfleet compose --partitions ", size.partitions, " --copies ",
                         size.copies, " --trainers ", size.trainers, "\n", kPreamble);
  if (size.trainers > 0) {
    text +=
        kTrainerPreamble + Repeat(size.servers(), "    server{n}: {condition: service_healthy}\n");
  }
  text += Cat(kTokenService, size.has_coordinator() ? kCoordinatorService : "",
              Repeat(size.servers(), kServerService), Repeat(size.trainers, kTrainerService),
              kStorage, size.has_coordinator() ? "  views:\n" : "");
  return absl::StrReplaceAll(
      text, {{"{trainers}", Cat(size.trainers)},
             {"{coordinator}",
              size.has_coordinator() ? "\n    ROWFLEET_COORDINATOR: coordinator:30050" : ""}});
}

}  // namespace

std::string Repeat(int times, const std::string& text) {
  std::string all;
  for (int n = 0; n < times; ++n) all += absl::StrReplaceAll(text, {{"{n}", Cat(n)}});
  return all;
}

Files FleetFiles(const Size& size) {
  Files files = {
      {"compose.yaml", ComposeFile(size)},
      {"compose.gpu.yaml", kGpuOverride + Repeat(size.servers(), "  server{n}: *gpu\n")},
      {"fleet.yaml",
       Cat("copies: ", size.copies, "\nservers:\n", Repeat(size.servers(), "  - server{n}\n"),
           kServerSettings, "metrics_port: ", kMetricsPort, "\n")},
      {"ip_config.txt", "# For clients, which learn of the other servers from these.\n"}};
  for (int partition = 0; partition < size.partitions; ++partition) {
    files["ip_config.txt"] += Cat("server", partition * size.copies, "\n");
  }
  if (!size.has_coordinator()) return files;
  files["compose.etcd.yaml"] =
      Cat(kEtcdOverride, Repeat(size.servers(), "  server{n}: *in-etcd\n"), Repeat(3, kEtcdService),
          "\nnetworks:\n  views: {internal: true}\n\nvolumes:\n", Repeat(3, "  etcd{n}:\n"));
  return files;
}

}  // namespace rowfleet::compose
