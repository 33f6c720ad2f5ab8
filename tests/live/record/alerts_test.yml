# For `promtool test rules`: a healthy server raises nothing, and a sick one raises every alert.
rule_files: [../../../scripts/deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ckpttrace_longest_open_call_seconds{instance="well"}', values: 0.2x40}
      - {series: 'ckpttrace_longest_open_call_seconds{instance="sick"}', values: 45x40}
      - {series: 'ckpttrace_stalled_seconds_total{instance="well"}', values: 50+0.5x40}
      - {series: 'ckpttrace_stalled_seconds_total{instance="sick"}', values: 0+2x40}
      - {series: 'ckpttrace_latency_seconds_count{instance="well",operation="wal_flush"}', values: 9+900x40}
      - {series: 'ckpttrace_latency_seconds_bucket{instance="well",operation="wal_flush",le="1.0"}', values: 1+900x40}
      - {series: 'ckpttrace_latency_seconds_count{instance="sick",operation="wal_flush"}', values: 0+900x40}
      - {series: 'ckpttrace_latency_seconds_bucket{instance="sick",operation="wal_flush",le="1.0"}', values: 0+899x40}
      - {series: 'ckpttrace_checkpoints_total{instance="well",kind="checkpoint",cause="wal"}', values: 0+0.1x40}
      - {series: 'ckpttrace_checkpoints_total{instance="well",kind="checkpoint",cause="time"}', values: 0+1x40}
      - {series: 'ckpttrace_checkpoints_total{instance="sick",kind="checkpoint",cause="wal"}', values: 0+1x40}
      - {series: 'ckpttrace_lost_events_total{instance="well"}', values: 7x40}
      - {series: 'ckpttrace_lost_events_total{instance="sick"}', values: 0+1x40}
      - {series: 'ckpttrace_save_failures_total{instance="well"}', values: 0x40}
      - {series: 'ckpttrace_save_failures_total{instance="sick"}', values: 0x20 1x19}
      - {series: 'ckpttrace_last_block_timestamp_seconds{instance="well"}', values: 0+60x40}
      - {series: 'ckpttrace_last_block_timestamp_seconds{instance="sick"}', values: 0x40}
      - {series: 'ckpttrace_server_up{instance="well"}', values: 1x37 0x2}
      - {series: 'ckpttrace_server_up{instance="sick"}', values: 0x40}
      - {series: 'ckpttrace_triggers_total{instance="well",trigger="storage-error"}', values: 0x40}
      - {series: 'ckpttrace_triggers_total{instance="sick",trigger="storage-error"}', values: 0x35 1x4}
      - {series: 'up{instance="well",job="ckpttrace"}', values: 1x40}
      - {series: 'up{instance="gone",job="ckpttrace"}', values: 0x40}
    promql_expr_test:
      - expr: count by (instance) (count by (instance, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 40m
        exp_samples:
          - {labels: '{instance="sick"}', value: 9}
          - {labels: '{instance="gone"}', value: 1}
    alert_rule_test:
      - alertname: PostgresCallHanging
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations: {summary: "A write or sync on sick has not returned for over 30 s"}
  # The same two as clusters of one `watch --all`.
  - interval: 1m
    input_series:
      - {series: 'ckpttrace_longest_open_call_seconds{instance="node",cluster="well"}', values: 0.2x40}
      - {series: 'ckpttrace_longest_open_call_seconds{instance="node",cluster="sick"}', values: 45x40}
      - {series: 'ckpttrace_stalled_seconds_total{instance="node",cluster="well"}', values: 50+0.5x40}
      - {series: 'ckpttrace_stalled_seconds_total{instance="node",cluster="sick"}', values: 0+2x40}
      - {series: 'ckpttrace_latency_seconds_count{instance="node",cluster="well",operation="wal_flush"}', values: 9+900x40}
      - {series: 'ckpttrace_latency_seconds_bucket{instance="node",cluster="well",operation="wal_flush",le="1.0"}', values: 1+900x40}
      - {series: 'ckpttrace_latency_seconds_count{instance="node",cluster="sick",operation="wal_flush"}', values: 0+900x40}
      - {series: 'ckpttrace_latency_seconds_bucket{instance="node",cluster="sick",operation="wal_flush",le="1.0"}', values: 0+899x40}
      - {series: 'ckpttrace_checkpoints_total{instance="node",cluster="well",kind="checkpoint",cause="wal"}', values: 0+0.1x40}
      - {series: 'ckpttrace_checkpoints_total{instance="node",cluster="well",kind="checkpoint",cause="time"}', values: 0+1x40}
      - {series: 'ckpttrace_checkpoints_total{instance="node",cluster="sick",kind="checkpoint",cause="wal"}', values: 0+1x40}
      - {series: 'ckpttrace_lost_events_total{instance="node",cluster="well"}', values: 7x40}
      - {series: 'ckpttrace_lost_events_total{instance="node",cluster="sick"}', values: 0+1x40}
      - {series: 'ckpttrace_save_failures_total{instance="node",cluster="well"}', values: 0x40}
      - {series: 'ckpttrace_save_failures_total{instance="node",cluster="sick"}', values: 0x20 1x19}
      - {series: 'ckpttrace_last_block_timestamp_seconds{instance="node",cluster="well"}', values: 0+60x40}
      - {series: 'ckpttrace_last_block_timestamp_seconds{instance="node",cluster="sick"}', values: 0x40}
      - {series: 'ckpttrace_server_up{instance="node",cluster="well"}', values: 1x37 0x2}
      - {series: 'ckpttrace_server_up{instance="node",cluster="sick"}', values: 0x40}
      - {series: 'ckpttrace_triggers_total{instance="node",cluster="well",trigger="storage-error"}', values: 0x40}
      - {series: 'ckpttrace_triggers_total{instance="node",cluster="sick",trigger="storage-error"}', values: 0x35 1x4}
      - {series: 'ckpttrace_recording{instance="node",cluster="well"}', values: 1x37 0x2}
      - {series: 'ckpttrace_recording{instance="node",cluster="sick"}', values: 0x40}
      - {series: 'ckpttrace_recording_failures_total{instance="node",cluster="well"}', values: 0x20 1x19}
      - {series: 'ckpttrace_recording_failures_total{instance="node",cluster="flapping"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (cluster) (count by (cluster, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 40m
        exp_samples:
          - {labels: '{cluster="sick"}', value: 10}
          - {labels: '{cluster="flapping"}', value: 1}
    alert_rule_test:
      - alertname: PostgresCallHanging
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: node, cluster: sick, severity: critical}
            exp_annotations: {summary: "A write or sync on node (sick) has not returned for over 30 s"}
