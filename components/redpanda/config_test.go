package redpanda

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPasswordLogins(t *testing.T) {
	for _, mechanism := range passwordMechanisms {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, login)
			as := func(password string) *output {
				return b.output(fmt.Sprintf("sasl: [{mechanism: none}, {mechanism: %s, username: %s, password: %s}]", mechanism, user, password))
			}
			require.NoError(t, as(password).WriteBatch(t.Context(), batchOf("t", "a=1")))
			err := as("QZwrong").Connect(t.Context())
			require.ErrorContains(t, err, "check seed_brokers, tls and sasl")
			assert.NotContains(t, err.Error(), "QZ")
		})
	}
}

// kfake has no OAUTHBEARER, so the test answers the exchange itself.
func TestTokenLogin(t *testing.T) {
	t.Parallel()
	b := startFake(t)
	b.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		assert.Equal(t, saslOAuth, request.(*kmsg.SASLHandshakeRequest).Mechanism)
		return request.ResponseKind(), nil, true
	})
	b.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		if string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes) != "n,,\x01auth=Bearer right\x01cluster=c1\x01\x01" {
			return nil, errors.New("wrong token"), true
		}
		return request.ResponseKind(), nil, true
	})
	require.NoError(t, b.output("sasl: [{mechanism: OAUTHBEARER, token: right, extensions: {cluster: c1}}]").WriteBatch(t.Context(), batchOf("t", "a=1")))
	require.Error(t, b.output("sasl: [{mechanism: OAUTHBEARER, token: wrong, extensions: {cluster: c1}}]").Connect(t.Context()))
}

func TestTLSVerifiesTheBroker(t *testing.T) {
	t.Parallel()
	b := startBroker(t, encrypted)
	require.NoError(t, b.output(fmt.Sprintf("tls: {enabled: true, root_cas: %q}", certificatePEM())).WriteBatch(t.Context(), batchOf("t", "a=1")))
	require.ErrorContains(t, b.output("tls: {enabled: true}").Connect(t.Context()), "certificate")
}

func TestBadFieldsAreNamed(t *testing.T) {
	for fields, want := range map[string]string{
		"max_message_bytes: lots":                 "max_message_bytes: ",
		"max_message_bytes: 5GiB":                 "max_message_bytes: ",
		"compression: brotli":                     "compression: ",
		"timeout: 1ms":                            "timeout",
		"metadata: {include_patterns: ['(']}":     "metadata: ",
		"sasl: [{mechanism: PLAIN, username: u}]": "sasl[0]: PLAIN needs a username and a password",
		"sasl: [{mechanism: OAUTHBEARER}]":        "sasl[0]: OAUTHBEARER needs a token",
		"acks: leader":                            "acks: is leader, but idempotent_write needs all",
		"partitioner: manual":                     "partition: is required",
		"partition: '1'":                          "partitioner: is murmur2_hash, which ignores partition",
		"partitioner: manual\npartition: '-1'":    "partition: \"-1\" is not",
		"timestamp_ms: now":                       "timestamp_ms: \"now\" is not",
		"metadata_max_age: 2h":                    "metadata_max_age: is 2h",
		"request_timeout_overhead: 0s":            "request_timeout_overhead: is 0s",
		"conn_idle_timeout: 1h":                   "conn_idle_timeout: is 1h",
		"broker_write_max_bytes: 2KiB":            "broker_write_max_bytes: is less than max_message_bytes",
		"max_buffered_records: 0":                 "max_buffered_records: is 0",
		"max_buffered_bytes: some":                "max_buffered_bytes: ",
		"max_in_flight_requests: 0":               "max_in_flight_requests: is 0",
		"record_retries: -1":                      "record_retries: is -1",
		"record_delivery_timeout: 1ms":            "record_delivery_timeout: is 1ms",
		`sasl: [{mechanism: OAUTHBEARER, token: t, extensions: {a: "b\x01c=d"}}]`: "sasl[0]: extensions: ",
		"sasl: [{mechanism: AWS_MSK_IAM, aws: {credentials: {id: K}}}]":           "sasl[0]: aws.credentials.secret is required",
		"sasl: [{mechanism: GSSAPI}]":                                             `sasl[0]: mechanism "GSSAPI"`,
	} {
		_, err := build(t, "127.0.0.1:9092", fields)
		require.ErrorContains(t, err, want, fields)
	}
	_, err := build(t, " , ", "")
	require.ErrorContains(t, err, "seed_brokers: is empty")
}
