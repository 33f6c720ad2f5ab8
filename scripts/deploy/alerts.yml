# Prometheus alert rules for `ckpttrace watch`. They expect its scrape job to be named ckpttrace.
# With --all, each cluster alerts by itself.
groups:
  - name: ckpttrace
    rules:
      - alert: PostgresStorageError
        expr: increase(ckpttrace_triggers_total{trigger="storage-error"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A write or sync on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} failed: the disk is full or broken"
      - alert: PostgresCallHanging
        expr: ckpttrace_longest_open_call_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: "A write or sync on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} has not returned for over 30 s"
      - alert: PostgresStalled
        expr: increase(ckpttrace_stalled_seconds_total[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Clients on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} stalled for over 10 s in 10 minutes"
      - alert: PostgresSlowWalFlushes
        expr: >
          increase(ckpttrace_latency_seconds_count{operation="wal_flush"}[10m])
          - ignoring(le) increase(ckpttrace_latency_seconds_bucket{operation="wal_flush", le="1.0"}[10m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Several WAL flushes on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} took over 1 s in 10 minutes"
      - alert: PostgresCheckpointsForcedByWal
        expr: sum without(kind, cause) (increase(ckpttrace_checkpoints_total{cause="wal"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "max_wal_size forced over 10 checkpoints on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} in 30 minutes"
      - alert: CkpttraceLosingEvents
        expr: increase(ckpttrace_lost_events_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "ckpttrace on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} loses events, so its counts are low: raise --ring-size"
      - alert: CkpttraceCannotSave
        expr: increase(ckpttrace_save_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "ckpttrace on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} could not save a trace: its log says why"
      - alert: CkpttraceSeesNoServer
        expr: ckpttrace_server_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "ckpttrace on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} has seen no server in its data directory for 5 minutes"
      - alert: CkpttraceCannotRecord
        expr: ckpttrace_recording == 0 or increase(ckpttrace_recording_failures_total[30m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "ckpttrace on {{ $labels.instance }} cannot record {{ $labels.cluster }}: its log says why"
      - alert: CkpttraceDown
        expr: up{job="ckpttrace"} == 0 or time() - ckpttrace_last_block_timestamp_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "ckpttrace on {{ $labels.instance }}{{ with $labels.cluster }} ({{ . }}){{ end }} is not recording"
