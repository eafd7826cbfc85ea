copies: 2
servers:
  - server0
  - server1
  - server2
  - server3
bind: 0.0.0.0
checkpoint_dir: /var/lib/rowfleet/checkpoints
checkpoint_every: 60
keep_checkpoints: 3
restore: latest
metrics_port: 9400
