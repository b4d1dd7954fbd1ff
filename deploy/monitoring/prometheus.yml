# Scrapes a Tilery on this host: prometheus --config.file deploy/monitoring/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tilery
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # For a server with a read token, or with keys, of which this one needs layers = ["*"]:
    # authorization:
    #   credentials_file: /etc/prometheus/tilery-token
