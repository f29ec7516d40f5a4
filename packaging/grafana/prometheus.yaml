# A job for prometheus.yml, which gives the dashboard its charts.
scrape_configs:
  - job_name: profd
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/profd.token
    static_configs:
      - targets: ["localhost:4040"]
