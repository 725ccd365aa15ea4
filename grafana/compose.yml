# export AGENTSAN_TOKEN=$(openssl rand -hex 32) POSTGRES_PASSWORD=$(openssl rand -hex 32) GRAFANA_PASSWORD=...
# docker compose -f grafana/compose.yml up
#
# Every port is published on this machine's loopback only.
name: agentsan

x-agentsan: &agentsan
  build:
    context: ..
    dockerfile: grafana/Dockerfile
  environment:
    AGENTSAN_STORE: postgresql://agentsan@postgres/agentsan
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: agentsan
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentsan]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped

  receiver:
    <<: *agentsan
    command: [serve, --host, 0.0.0.0, --token-file, /run/secrets/token, --retention, 30d]
    secrets: [token]

  dashboard:
    <<: *agentsan
    command: [dashboard, --host, 0.0.0.0]
    ports: ["127.0.0.1:8501:8501"]

  collector:
    image: otel/opentelemetry-collector:0.120.0
    command: [--config, /etc/collector.yml]
    environment:
      AGENTSAN_TOKEN: ${AGENTSAN_TOKEN:?}
    volumes: ["./collector.yml:/etc/collector.yml:ro"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    secrets: [token]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.0.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    volumes:
      - ./provisioning:/etc/grafana/provisioning:ro
      - ./dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  token:
    environment: AGENTSAN_TOKEN

volumes:
  postgres:
  prometheus:
  grafana:
