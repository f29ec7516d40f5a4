# For /etc/grafana/provisioning/datasources/. Grafana takes the token from its own environment.
apiVersion: 1
datasources:
  - name: profd
    type: grafana-pyroscope-datasource
    access: proxy
    url: http://localhost:4040
    jsonData:
      # profd's setting window.
      minStep: 10s
      httpHeaderName1: Authorization
    secureJsonData:
      httpHeaderValue1: Bearer ${PROFD_TOKEN}
  # The Prometheus that has the job of prometheus.yaml. Leave this out if Grafana knows it already.
  - name: profd metrics
    type: prometheus
    access: proxy
    url: http://localhost:9090
    jsonData:
      # That job's scrape_interval.
      timeInterval: 15s
