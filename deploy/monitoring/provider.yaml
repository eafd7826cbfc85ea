apiVersion: 1
providers:
  - {name: Rowfleet, type: file, options: {path: /etc/grafana/dashboards}}
