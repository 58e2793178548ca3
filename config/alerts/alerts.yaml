# Prometheus alert rules for pipelines that have "metrics: {prometheus: {}}".
# Add this file to rule_files. docs/operations.md explains each alert.
#
# "increase(x[5m]) > 0" with "for: 10m" means that x keeps rising: one burst of
# errors, as in an election, is out of the window before the alert fires.
groups:
  - name: mongocdc
    rules:
      # Lag saws up to 20 s when idle, grows while a first copy advances, and then falls.
      - alert: MongoCDCBehind
        expr: |
          mongodb_cdc_lag_seconds > 120
          unless mongodb_cdc_lag_seconds < mongodb_cdc_lag_seconds offset 2m
          unless ignoring (collection) changes(mongodb_cdc_snapshot_documents_done[2m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Changes are waiting, and the pipeline is not catching up. Its log names the cause.

      # A standby stores no checkpoint.
      - alert: MongoCDCCheckpointStale
        expr: time() - mongodb_cdc_last_checkpoint_timestamp_seconds > 300 unless mongodb_cdc_lease_held == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No checkpoint has been stored for five minutes. Nothing is acked, or the cache is failing.

      - alert: MongoCDCPositionLost
        expr: increase(mongodb_cdc_errors_total{kind="lost_position"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The position has left the oplog, and nothing is delivered. Run mongocdc status for the ways out.

      - alert: MongoCDCMessageRejected
        expr: increase(mongodb_cdc_errors_total{kind="rejected"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The output keeps rejecting a message. The log names its collection, its key and the error.

      - alert: MongoCDCMessagesDropped
        expr: increase(mongodb_cdc_errors_total{kind="dropped"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Rejected messages were given up. Mend the output, then add a backfill.

      - alert: MongoCDCKeepsFailing
        expr: increase(mongodb_cdc_errors_total{kind!~"lost_position|rejected|dropped"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Retries do not cure a fault. Read the log, or run mongocdc status.

      - alert: MongoCDCGap
        expr: increase(mongodb_cdc_gaps_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The oplog rolled past the position. Enlarge the oplog, and after a reset add a backfill.

      - alert: MongoCDCBusyWhenIdle
        expr: |
          sum by (job, instance) (rate(cache_success{operation="set"}[5m])) > 5
          unless sum by (job, instance) (increase(input_received[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pipeline keeps writing to a cache though it reads nothing. It may be capturing its own checkpoints.

      # The rest hold for any pipeline, the outbox dispatcher included.
      - alert: MongoCDCDown
        expr: up == 0 and on (job, instance) last_over_time(input_received[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The process does not answer. Start it before the oplog rolls past its position.

      - alert: MongoCDCCannotConnect
        expr: |
          increase(input_connection_failed[2m]) > 0
          or increase(input_connection_lost[2m]) > 0
          or increase(output_connection_failed[2m]) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: An input or an output cannot connect, or keeps losing its connection. Read the log.

      - alert: MongoCDCOutputFailing
        expr: increase(output_error[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Writes to an output keep failing. Read the log.

      # The redpanda output waits for its brokers without end, so this is no output_error.
      - alert: MongoCDCKafkaStalled
        expr: increase(redpanda_write_stalls_total[2m]) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: Writes to Kafka are waiting for a broker. The log names the cause.

      # The label is that of config/examples/kafka-set-aside.yaml.
      - alert: MongoCDCMessageSetAside
        expr: increase(output_sent{label="set_aside"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The destination lacks a document that was set aside. Mend the cause, then backfill its key.
