package distribution_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestLintRefusesWhatAComponentWould(t *testing.T) {
	t.Parallel()
	const (
		mongo = "url: 'mongodb://u:hunter2@127.0.0.1:1', database: shop, collection: c"
		kafka = "seed_brokers: [127.0.0.1:1], topic: t"
	)
	cache := func(component string) string { return "cache_resources: [{label: c, " + component + "}]" }
	trail := func(fields string) string { return "pipeline: {processors: [{mongodb_audit_trail: {" + fields + "}}]}" }
	for config, want := range map[string]string{
		cache("mongodb: {" + mongo + ", value_field: _id}"):                                  "must differ from",
		cache("mongodb: {" + mongo + ", aws: {enabled: true, secret: hunter2}}"):             "is required beside",
		cache("redis: {url: 'redis://:hunter2%zz@127.0.0.1'}"):                               "is malformed",
		cache("redis: {url: 'tcp://127.0.0.1', retries: {max_interval: 1}}"):                 "missing unit",
		"input: {mongodb_outbox: {" + mongo + ", batch_size: 0}}":                            "batch_size is 0",
		"output: {mongodb_outbox: {url: 'u:hunter2@127.0.0.1', database: shop}}":             "must start with",
		"output: {mongodb_outbox: {url: 'mongodb://127.0.0.1', database: a.b}}":              "no name that MongoDB takes",
		"output: {mongodb_audit: {" + mongo + ", full_document_operations: [read]}}":         "use insert, update",
		trail(mongo + ", max_records: 1"):                                                    "must be 2 or more",
		"output: {redpanda: {" + kafka + ", acks: leader}}":                                  "idempotent_write needs all",
		"output: {redpanda: {" + kafka + ", sasl: [{mechanism: PLAIN, password: hunter2}]}}": "needs a username",
		"metrics: {prometheus: {histogram_buckets: [2, 1]}}":                                 "rising order",
		"metrics: {prometheus: {summary_quantiles_objectives: [{quantile: 99}]}}":            "from 0 to 1",
	} {
		file := writeFile(t, t.TempDir(), "pipeline.yaml", "%s", config)
		output, err := exec.CommandContext(t.Context(), harness.Binary(t), "lint", file).CombinedOutput()
		assert.Error(t, err, config) //nolint:testifylint // the other rows are worth seeing
		assert.Contains(t, string(output), want, config)
		assert.NotContains(t, string(output), "hunter2", config)
	}
}

func TestAPipelineWithTheFieldsOfRedpandaConnectPassesLint(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run(t, dir, nil, harness.Binary(t), "lint", writeFile(t, dir, "pipeline.yaml", "%s", `
output:
  redpanda:
    seed_brokers: [127.0.0.1:1]
    topic: ${! @collection }
    idempotent_write: false
    acks: leader
    partitioner: manual
    partition: ${! @partition }
    timestamp_ms: ${! timestamp_unix_milli() }
    metadata_max_age: 1m
    request_timeout_overhead: 10s
    conn_idle_timeout: 20s
    broker_write_max_bytes: 100MiB
    max_buffered_records: 10000
    max_buffered_bytes: 0
    max_in_flight_requests: 1
    record_retries: 0
    record_delivery_timeout: 0s
    batching: {count: 10, processors: [{mapping: root = this}]}
    tls: {enabled: true, root_cas_file: only-in-production.pem}
    sasl:
      - {mechanism: none}
      - {mechanism: OAUTHBEARER, token: t, extensions: {logicalCluster: c1}}
      - {mechanism: AWS_MSK_IAM, aws: {region: eu-west-1, credentials: {profile: only-in-production}}}
cache_resources:
  - label: a
    redis:
      url: tcp://127.0.0.1:1
      client_name: cdc
      retries: {initial_interval: 500ms, max_interval: 1s, max_elapsed_time: 5s}
      tls: {enabled: true, client_certs: [{cert_file: only-in-production.pem, key_file: only-in-production.key}]}
  - label: b
    mongodb: {url: "mongodb://127.0.0.1:1", database: d, collection: c, app_name: cdc, aws: {enabled: true, region: eu-west-1}}
metrics:
  prometheus:
    histogram_buckets: [0.1, 1]
    summary_quantiles_objectives: [{quantile: 0.5, error: 0.05}]
`))
}

func TestExamplesPassLintWithoutTheirVariables(t *testing.T) {
	t.Parallel()
	examples, err := filepath.Glob(filepath.Join(checkout, "config", "examples", "*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	run(t, ".", nil, harness.Binary(t), append([]string{"lint", "--skip-env-var-check"}, examples...)...)
}
