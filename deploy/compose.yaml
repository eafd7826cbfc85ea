# From rowfleet compose --partitions 2 --copies 2 --trainers 2
name: rowfleet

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
    <<: *environment
    ROWFLEET_COORDINATOR: coordinator:30050
  volumes:
    - token:/run/rowfleet:ro
    - checkpoints:/var/lib/rowfleet/checkpoints

# A restore, or a copy from the primary, may take minutes.
x-health: &health {interval: 5s, timeout: 5s, retries: 3, start_period: 30m}

x-trainer: &trainer
  <<: *member
  command: [link_prediction, /etc/rowfleet/ip_config.txt]
  restart: on-failure:3
  volumes:
    - token:/run/rowfleet:ro
  depends_on:
    server0: {condition: service_healthy}
    server1: {condition: service_healthy}
    server2: {condition: service_healthy}
    server3: {condition: service_healthy}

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

  server0:
    <<: *server
    hostname: server0
    command: [rowfleet, server, --config=/etc/rowfleet/fleet.yaml, --server-id=0]
    healthcheck: {<<: *health, test: [CMD, rowfleet, health, --in-sync, server0]}

  server1:
    <<: *server
    hostname: server1
    command: [rowfleet, server, --config=/etc/rowfleet/fleet.yaml, --server-id=1]
    healthcheck: {<<: *health, test: [CMD, rowfleet, health, --in-sync, server1]}

  server2:
    <<: *server
    hostname: server2
    command: [rowfleet, server, --config=/etc/rowfleet/fleet.yaml, --server-id=2]
    healthcheck: {<<: *health, test: [CMD, rowfleet, health, --in-sync, server2]}

  server3:
    <<: *server
    hostname: server3
    command: [rowfleet, server, --config=/etc/rowfleet/fleet.yaml, --server-id=3]
    healthcheck: {<<: *health, test: [CMD, rowfleet, health, --in-sync, server3]}

  trainer0:
    <<: *trainer
    hostname: trainer0
    environment: {<<: *environment, ROWFLEET_JOB: demo, RANK: 0, WORLD_SIZE: 2}

  trainer1:
    <<: *trainer
    hostname: trainer1
    environment: {<<: *environment, ROWFLEET_JOB: demo, RANK: 1, WORLD_SIZE: 2}

configs:
  fleet: {file: fleet.yaml}
  ip_config: {file: ip_config.txt}

volumes:
  token:
  checkpoints:
  views:
