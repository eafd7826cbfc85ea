# Views in etcd: docker compose -f compose.yaml -f compose.etcd.yaml up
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
  server0: *in-etcd
  server1: *in-etcd
  server2: *in-etcd
  server3: *in-etcd

  etcd0:
    <<: *etcd
    hostname: etcd0
    command:
      - etcd
      - --name=etcd0
      - --advertise-client-urls=http://etcd0:2379
      - --initial-advertise-peer-urls=http://etcd0:2380
    volumes:
      - etcd0:/var/lib/etcd

  etcd1:
    <<: *etcd
    hostname: etcd1
    command:
      - etcd
      - --name=etcd1
      - --advertise-client-urls=http://etcd1:2379
      - --initial-advertise-peer-urls=http://etcd1:2380
    volumes:
      - etcd1:/var/lib/etcd

  etcd2:
    <<: *etcd
    hostname: etcd2
    command:
      - etcd
      - --name=etcd2
      - --advertise-client-urls=http://etcd2:2379
      - --initial-advertise-peer-urls=http://etcd2:2380
    volumes:
      - etcd2:/var/lib/etcd

networks:
  views: {internal: true}

volumes:
  etcd0:
  etcd1:
  etcd2:
