# Boxcar, Prometheus and Grafana, each on this machine's loopback. See docs/monitoring.md.
name: boxcar

services:
  boxcar:
    build: {context: .., target: cpu}
    image: boxcar:cpu
    pull_policy: build
    environment:
      BOXCAR_MODEL: ${MODEL:-hf:facebook/detr-resnet-50}
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]
    volumes:
      - cache:/cache
      - ${MODELS:-..}:/models:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: docker.io/grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/boxcar.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana/datasource.yml:/etc/grafana/provisioning/datasources/boxcar.yml:ro
      - ./monitoring/grafana/provider.yml:/etc/grafana/provisioning/dashboards/boxcar.yml:ro
      - ./monitoring/grafana/dashboard.json:/dashboards/boxcar.json:ro

volumes:
  cache:
  prometheus:
