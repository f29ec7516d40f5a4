# For prometheus.yml: the job that gives the dashboard its charts, and the alerts on them.
rule_files:
  - alerts.yaml
scrape_configs:
  - job_name: profd
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/profd.token
    static_configs:
      - targets: ["localhost:4040"]
