# Prometheus rules for the metrics of <dlock/prometheus.hpp>. Fit the times to your jobs.
groups:
  - name: dlock
    rules:
      - alert: DlockLockLost
        expr: sum by (job, group, code) (increase(dlock_losses_total[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} lost a lock of {{ $labels.group }}: {{ $labels.code }}"
          description: Its work may have overlapped with another holder's. Read its log, and run dlock doctor.
      - alert: DlockCallsFailing
        expr: sum by (job, code) (rate(dlock_errors_total[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} cannot take locks: {{ $labels.code }}"
          description: Its log names the cause and the cure.
      - alert: DlockStoreUnsteady
        expr: sum by (job) (rate(dlock_retries_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} keeps repeating requests to its lock store"
          description: A longer outage would cost holders their locks. Check the store and the network.
      - alert: DlockLongWaits
        expr: histogram_quantile(0.99, sum by (job, group, le) (rate(dlock_acquire_seconds_bucket[5m]))) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} waits over 10 s for locks of {{ $labels.group }}"
          description: dlock ls shows who holds them.
      - alert: DlockStoreMisconfigured
        expr: sum by (job) (dlock_warnings_total) > 0
        labels:
          severity: warning
        annotations:
          summary: "The lock store of {{ $labels.job }} is set up unsafely or slowly"
          description: Run dlock doctor. The alert lasts until the processes that were warned restart.
