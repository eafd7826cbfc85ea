# A dashboard at http://localhost:3000: docker compose -f compose.yaml -f compose.monitoring.yaml up
services:
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:  # Anyone on this host may look, and nobody may log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rowfleet.json
    volumes:
      - ./monitoring/datasource.yaml:/etc/grafana/provisioning/datasources/rowfleet.yaml:ro
      - ./monitoring/provider.yaml:/etc/grafana/provisioning/dashboards/rowfleet.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/rowfleet.json:ro

volumes:
  prometheus:
