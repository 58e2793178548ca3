# Scenarios for "promtool test rules". A series has one value a minute: "5x4" is
# five times 5, and "0+60x2" is 0 60 120.
rule_files: [../alerts.yaml]
evaluation_interval: 30s
tests:
  - name: "quiet: idle"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 2 19 8 21 5 14 2 19 8 21 5 14 2 19 8 21 5 14 2 19 8 21 5 14 2 19 8 21 5 14}
      - {series: 'mongodb_cdc_last_checkpoint_timestamp_seconds{job="j",instance="i",path="root.input"}', values: 0+60x30}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="read"}', values: 0x30}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="lost_position"}', values: 0x30}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="dropped"}', values: 0x30}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="rejected"}', values: 0x30}
      - {series: 'mongodb_cdc_gaps_total{job="j",instance="i",path="root.input",action="repair"}', values: 0x30}
      - {series: 'input_received{job="j",instance="i",path="root.input"}', values: 7x30}
      - {series: 'cache_success{job="j",instance="i",operation="set"}', values: 0+12x30}
      - {series: 'output_sent{job="j",instance="i",path="root.output",label="set_aside"}', values: 0x30}
      - {series: 'up{job="j",instance="i"}', values: 1x30}
      - {series: 'up{job="other",instance="o"}', values: 0x30}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 29m
        exp_samples: []

  - name: "quiet: a standby, which once held the lease"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lease_held{job="j",instance="i",path="root.input"}', values: 1 1 0x28}
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 3 3 0x28}
      - {series: 'mongodb_cdc_last_checkpoint_timestamp_seconds{job="j",instance="i",path="root.input"}', values: 0 60x29}
      - {series: 'input_received{job="j",instance="i",path="root.input"}', values: 7x30}
      - {series: 'up{job="j",instance="i"}', values: 1x30}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 29m
        exp_samples: []

  - name: "quiet: a first copy of three hours, and the catch-up after it"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 0+60x180 10500-300x34 5x5}
      - {series: 'mongodb_cdc_last_checkpoint_timestamp_seconds{job="j",instance="i",path="root.input"}', values: 0+60x220}
      - {series: 'mongodb_cdc_snapshot_documents_done{job="j",instance="i",path="root.input",collection="orders"}', values: 0+100000x90 9000000x130}
      - {series: 'mongodb_cdc_snapshot_documents_done{job="j",instance="i",path="root.input",collection="users"}', values: _x90 0+100000x90 9000000x40}
      - {series: 'input_received{job="j",instance="i",path="root.input"}', values: 0+100000x220}
      - {series: 'cache_success{job="j",instance="i",operation="set"}', values: 0+6000x220}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 220m
        exp_samples: []

  - name: "quiet: an election, a short outage of the output, and a restart"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 3 3 3 55 110 4x10 stale 70 3x13}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="read"}', values: 0 0 0 4 6x11 stale 0x14}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="rejected"}', values: 0 0 0 9 12x11 stale 0x14}
      - {series: 'input_connection_lost{job="j",instance="i",path="root.input"}', values: 0 0 0 1 2x11 stale 0x14}
      - {series: 'output_error{job="j",instance="i",path="root.output"}', values: 0 0 0 9 12x11 stale 0x14}
      - {series: 'redpanda_write_stalls_total{job="j",instance="i",path="root.output"}', values: 0 0 0 3 5x11 stale 0x14}
      - {series: 'input_received{job="j",instance="i",path="root.input"}', values: 0+9x14 stale 0+9x14}
      - {series: 'up{job="j",instance="i"}', values: 1x14 0 1x14}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 29m
        exp_samples: []

  - name: "the stream hangs with no error: a silent connection, a frozen primary or shard, a stuck secondary, a blocked lookup"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 5x4 65+60x20}
      - {series: 'mongodb_cdc_snapshot_documents_done{job="j",instance="i",path="root.input",collection="orders"}', values: 500x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="MongoCDCBehind"}', value: 1}

  - name: "the stream moves, but more slowly than the writes"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 5+15x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MongoCDCBehind"}', value: 1}

  - name: "a first copy stops advancing"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 0+60x25}
      - {series: 'mongodb_cdc_snapshot_documents_done{job="j",instance="i",path="root.input",collection="orders"}', values: 0+1000x10 10000x15}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="MongoCDCBehind"}', value: 1}

  - name: "the stream cannot resume, or cannot read an event"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 5x4 65+60x20}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="read"}', values: 0x4 6+6x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="MongoCDCBehind"}', value: 1}
          - {labels: '{alertname="MongoCDCKeepsFailing"}', value: 1}

  - name: "the input has never connected, so there is no lag"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="connect"}', values: 0+6x25}
      - {series: 'input_connection_failed{job="j",instance="i",path="root.input"}', values: 0+6x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="MongoCDCCannotConnect"}', value: 1}
          - {labels: '{alertname="MongoCDCKeepsFailing"}', value: 1}

  - name: "the cache is silent"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 5x25}
      - {series: 'mongodb_cdc_last_checkpoint_timestamp_seconds{job="j",instance="i",path="root.input"}', values: 0+60x4 240x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="MongoCDCCheckpointStale"}', value: 1}

  - name: "the history is lost"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="lost_position"}', values: 0x4 6+6x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="MongoCDCPositionLost"}', value: 1}

  - name: "a gap is repaired"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_gaps_total{job="j",instance="i",path="root.input",action="repair"}', values: 0x4 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MongoCDCGap"}', value: 1}

  - name: "the output rejects a document for ever, or its topic is gone"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 5x4 65+60x20}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="rejected"}', values: 0x4 6+6x20}
      - {series: 'output_error{job="j",instance="i",path="root.output"}', values: 0x4 6+6x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="MongoCDCBehind"}', value: 1}
          - {labels: '{alertname="MongoCDCMessageRejected"}', value: 1}
          - {labels: '{alertname="MongoCDCOutputFailing"}', value: 1}

  - name: "a message is dropped"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="dropped"}', values: 0x4 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MongoCDCMessagesDropped"}', value: 1}

  - name: "a message is set aside"
    interval: 1m
    input_series:
      - {series: 'output_sent{job="j",instance="i",path="root.output",label="set_aside"}', values: 0x4 1x30}
      - {series: 'output_error{job="j",instance="i",path="root.output"}', values: 0x4 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MongoCDCMessageSetAside"}', value: 1}

  - name: "a backfill keeps failing beside a healthy stream"
    interval: 1m
    input_series:
      - {series: 'mongodb_cdc_lag_seconds{job="j",instance="i",path="root.input"}', values: 5x25}
      - {series: 'mongodb_cdc_errors_total{job="j",instance="i",path="root.input",kind="copy"}', values: 0x4 1+1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="MongoCDCKeepsFailing"}', value: 1}

  - name: "checkpoints are written without end"
    interval: 1m
    input_series:
      - {series: 'input_received{job="j",instance="i",path="root.input"}', values: 7x25}
      - {series: 'cache_success{job="j",instance="i",operation="set"}', values: 0+6000x25}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="MongoCDCBusyWhenIdle"}', value: 1}

  - name: "a dispatcher's round trips keep timing out"
    interval: 1m
    input_series:
      - {series: 'input_connection_lost{job="j",instance="i",path="root.input"}', values: 0x4 2+2x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MongoCDCCannotConnect"}', value: 1}

  - name: "an output cannot connect"
    interval: 1m
    input_series:
      - {series: 'output_connection_failed{job="j",instance="i",path="root.output"}', values: 0x4 6+6x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MongoCDCCannotConnect"}', value: 1}

  - name: "Kafka is away"
    interval: 1m
    input_series:
      - {series: 'redpanda_write_stalls_total{job="j",instance="i",path="root.output"}', values: 0x4 6+6x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MongoCDCKafkaStalled"}', value: 1}

  - name: "the process is gone"
    interval: 1m
    input_series:
      - {series: 'input_received{job="j",instance="i",path="root.input"}', values: 7x4 stale}
      - {series: 'up{job="j",instance="i"}', values: 1x4 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MongoCDCDown"}', value: 1}
