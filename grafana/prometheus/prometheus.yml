global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each store, with all of its receivers as targets.
  - job_name: agentsan
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["receiver:4318"]
