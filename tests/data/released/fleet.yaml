# Every key but `servers`, and every form of a table. An empty value stands for none.
ip_config: unused.txt
token_file: ""
tls_ca: ""
tls_cert: ""
tls_key: ""
tls_name: ""
copies: 1
min_copies: 1
coordinator: ""
bind: ""
insecure: false
mutual_tls: false
etcd_ca: ""
etcd_cert: ""
etcd_key: ""
metrics_port: 0
num_clients: 0
client_timeout: 120
threads: 1
max_memory: 64M
max_tables: 100
max_clients: 100
device: cpu
bandwidth: 10
plugins: []
part_config: ""
checkpoint_dir: .
checkpoint_every: 3600
keep_checkpoints: 2
restore: latest
server_id: 0
tables:
  - {name: number, shape: [4], dtype: int64, initializer: 7, push_handler: add, device: cpu}
  - name: constant
    shape: [4]
    weights: [1, 3]
    initializer: {kind: constant, value: 0.5}
    push_handler: row = row * value
    pull_handler: float16
  - name: uniform
    shape: [3, 2]
    policy: interleaved
    initializer: {kind: uniform, low: -1, high: 2, seed: 3}
    push_handler: {name: sgd, lr: 0.25, momentum: 0.5, repeats: mean}
  - name: normal
    shape: [2, 2]
    dtype: float64
    initializer: {kind: normal, mean: 1, stddev: 0.5, seed: 4}
    push_handler: {name: adam, lr: 0.125, repeats: sum}
  - {name: loaded, file: table-0.part-1.safetensors, tensor: rows}
