package redpanda

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPasswordLogins(t *testing.T) {
	for _, mechanism := range []string{saslPlain, saslScram256, saslScram512} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "writer", "QZright"))
			as := func(password string) *output {
				return b.output(fmt.Sprintf("sasl: [{mechanism: none}, {mechanism: %s, username: writer, password: %s}]", mechanism, password))
			}
			require.NoError(t, as("QZright").WriteBatch(t.Context(), batchOf("t", "a=1")))
			err := as("QZwrong").Connect(t.Context())
			require.ErrorContains(t, err, "check seed_brokers, tls and sasl")
			assert.NotContains(t, err.Error(), "QZ")
		})
	}
}

// kfake has no OAUTHBEARER, so the test answers the exchange itself.
func TestTokenLogin(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		assert.Equal(t, saslOAuth, request.(*kmsg.SASLHandshakeRequest).Mechanism)
		return request.ResponseKind(), nil, true
	})
	b.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		if string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes) != "n,,\x01auth=Bearer right\x01\x01" {
			return nil, errors.New("wrong token"), true
		}
		return request.ResponseKind(), nil, true
	})
	require.NoError(t, b.output("sasl: [{mechanism: OAUTHBEARER, token: right}]").WriteBatch(t.Context(), batchOf("t", "a=1")))
	require.Error(t, b.output("sasl: [{mechanism: OAUTHBEARER, token: wrong}]").Connect(t.Context()))
}

func TestTLSVerifiesTheBroker(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for loopback
	defer lender.Close()
	b := startBroker(t, kfake.TLS(lender.TLS))
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})

	require.NoError(t, b.output(fmt.Sprintf("tls: {enabled: true, root_cas: %q}", authority)).WriteBatch(t.Context(), batchOf("t", "a=1")))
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
		"sasl: [{mechanism: GSSAPI}]":             `sasl[0]: mechanism "GSSAPI"`,
	} {
		_, err := build(t, "127.0.0.1:9092", fields)
		require.ErrorContains(t, err, want, fields)
	}
	_, err := build(t, " , ", "")
	require.ErrorContains(t, err, "seed_brokers: is empty")
}
