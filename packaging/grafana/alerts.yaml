# Alert rules for Prometheus. They expect the job of prometheus.yaml.
groups:
  - name: profd
    rules:
      - alert: ProfdDown
        expr: up{job="profd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} does not answer.
      - alert: ProfdHasProblems
        expr: profd_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} has problems, which profctl status lists.
      - alert: ProfdLosesSamples
        expr: |
          sum without (reason) (rate(profd_lost_samples_total[10m])) > 0.01 * rate(profd_samples_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: profd on {{ $labels.instance }} loses more than 1% of the samples of {{ $labels.source }}.
      # With the default push-max-age, windows expire after 55 minutes.
      - alert: ProfdCannotPush
        expr: |
          increase(profd_push_requests_total{result="failed"}[5m]) > 0
          unless ignoring (result) increase(profd_push_requests_total{result="accepted"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nothing from profd on {{ $labels.instance }} reaches the receiver. profctl status says why.
      - alert: ProfdPushLostData
        expr: |
          sum without (result) (increase(profd_push_samples_total{result="refused"}[15m]))
          + increase(profd_push_expired_windows_total[15m]) + increase(profd_push_rejected_profiles_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some data of profd on {{ $labels.instance }} was refused by the receiver, or has expired.

  - name: services
    rules:
      - alert: ServiceKilledForMemory
        expr: increase(profd_process_exits_total{result="oom"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The kernel killed {{ $labels.service_name }} on {{ $labels.instance }}. See profctl report memory.
      - alert: ServiceNearMemoryLimit
        expr: profd_memory_headroom_bytes < 0.05 * profd_memory_limit_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Less than 5% of the memory limit of {{ $labels.service_name }} on {{ $labels.instance }} is left.
      - alert: ServiceThrottled
        expr: rate(profd_wait_reason_seconds_total{reason="throttled"}[5m]) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The CPU limit holds up {{ $labels.service_name }} on {{ $labels.instance }}. See profctl report waits.
