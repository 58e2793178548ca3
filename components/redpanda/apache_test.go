//go:build kafka

package redpanda

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

func TestMain(m *testing.M) {
	if err := runOnApacheKafka(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runOnApacheKafka has startBroker lend one real broker to each test in turn, since a start takes seconds.
func runOnApacheKafka(m *testing.M) error {
	ctx := context.Background()
	key, err := x509.MarshalPKCS8PrivateKey(certificate().PrivateKey)
	if err != nil {
		return err
	}
	const jaas = "listener.name.sasl_plaintext.%s.sasl.jaas.config=org.apache.kafka.common.security.%s;"
	kafka, err := localserver.StartKafka(ctx, localserver.KafkaOptions{
		Protocols: []string{string(login), string(encrypted)},
		Properties: []string{
			"sasl.enabled.mechanisms=" + strings.Join(passwordMechanisms, ","),
			fmt.Sprintf(jaas, "plain", fmt.Sprintf("plain.PlainLoginModule required user_%s=%q", user, password)),
			fmt.Sprintf(jaas, "scram-sha-256", "scram.ScramLoginModule required"),
			fmt.Sprintf(jaas, "scram-sha-512", "scram.ScramLoginModule required"),
			"ssl.keystore.type=PEM",
			"ssl.keystore.certificate.chain=" + string(certificatePEM()),
			"ssl.keystore.key=" + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		},
	})
	if err != nil {
		return err
	}
	defer kafka.Close()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := kafka.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
		if err = errors.Join(err, altered.Error()); err != nil {
			return err
		}
	}

	var lent sync.Mutex
	startBroker = func(t *testing.T, asks security) broker {
		lent.Lock()
		t.Cleanup(lent.Unlock)
		b := broker{t, kafka.Address(), kafka.Admin}
		if asks != open {
			b.address = kafka.AddressOf(string(asks))
		}
		left, err := b.admin.ListTopics(t.Context())
		require.NoError(t, err)
		for topic := range left {
			b.deleteTopic(topic)
		}
		b.createTopic("t", 1, nil)
		return b
	}
	m.Run()
	return nil
}

// kfake checks neither keys nor timestamps.
func TestInvalidRecordIsRefusedAlone(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	b.deleteTopic("t")
	b.createTopic("t", 1, map[string]string{"cleanup.policy": "compact", "message.timestamp.after.max.ms": "3600000"})
	const inTheYear2200 = "7258118400000"
	failed := failures(t, b.output("timestamp_ms: ${! content() }"), batchOf("t", "a=1", "=2", "b=3", "early="+inTheYear2200, "a=5"))

	require.Len(t, failed, 2)
	assert.Regexp(t, "^record refused: .*a compacted topic needs a key", failed[1])
	assert.Regexp(t, "^record refused: .*timestamp_ms", failed[3])
	assert.Equal(t, []string{"a=1", "b=3", "a=5"}, b.pairs())
}
