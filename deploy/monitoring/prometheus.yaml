global:
  scrape_interval: 5s
scrape_configs:
  - job_name: rowfleet
    static_configs:
      - targets:
          - server0:9400
          - server1:9400
          - server2:9400
          - server3:9400
