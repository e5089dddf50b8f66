# What `reelmill status --check` looks for, as Prometheus alerts. See docs/monitoring.md.
groups:
  - name: reelmill
    rules:
      - alert: ReelmillRunFailed
        expr: reelmill_last_run_outcome{outcome!="ok"} == 1
        annotations:
          summary: "The last run on {{ $labels.catalog }} did not succeed ({{ $labels.outcome }}); see `reelmill status`."
      - alert: ReelmillRunOverdue
        expr: time() - reelmill_last_start_timestamp_seconds > 26 * 3600
        annotations:
          summary: "No run has begun on {{ $labels.catalog }} for {{ $value | humanizeDuration }}."
