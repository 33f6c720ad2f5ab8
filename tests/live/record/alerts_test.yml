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
