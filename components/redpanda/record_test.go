package redpanda

import (
	"fmt"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

// BenchmarkRecords encodes a batch of 1,000 changes, with the fields of the shipped example.
func BenchmarkRecords(b *testing.B) {
	conf, err := spec().ParseYAML(`
seed_brokers: [127.0.0.1:9092]
topic: ${! @topic }
key: ${! @document_key }
metadata: {include_patterns: ['^(operation|operation_time|event_id)$']}`, nil)
	require.NoError(b, err)
	c, err := parse(conf)
	require.NoError(b, err)
	batch := make(service.MessageBatch, 1000)
	for i := range batch {
		batch[i] = service.NewMessage(make([]byte, 1000))
		for _, name := range []string{"topic", "database", "collection", "operation", "operation_time", "document_key", "event_id", "schema"} {
			batch[i].MetaSetMut(name, fmt.Sprintf("%040d", i))
		}
	}
	b.ReportAllocs()
	for b.Loop() {
		_, errs := c.encoder.records(batch)
		require.NoError(b, errs[0])
	}
}
