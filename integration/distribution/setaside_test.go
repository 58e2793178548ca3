package distribution_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestExampleSetsAsideOnlyWhatKafkaRefuses(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	k := startKafka(t, db)
	require.NoError(t, k.kafka.CreateTopic(db.Name()+".orders", 1, map[string]string{"max.message.bytes": "1000"}))
	large := strings.Repeat("x", 100_000) // over the limit even when compressed
	db.Insert("orders", `{"_id": "a"}`, `{"_id": "large", "z": "`+large+`", "n": 1.0}`, `{"_id": "m"}`)
	p := harness.NewProcess(t, k.env, "run", harness.Example(t, "kafka-set-aside.yaml"))
	p.Start()
	want := map[string]string{`orders {"_id":"a"}`: `{"_id":"a"}`, `orders {"_id":"m"}`: `{"_id":"m"}`}
	k.seen.await(want)
	p.WaitLog("level=warning", "Setting aside", "large", "of orders", "MESSAGE_TOO_LARGE")
	awaitSeries(t, p, `output_sent{label="set_aside"`, 1, 1)

	// One outage fails each write, and the next has it wait.
	denied := k.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	db.Insert("orders", `{"_id": "during"}`)
	db.Update("orders", `{"_id": "large"}`, `{"$unset": {"z": 1}}`)
	awaitSeries(t, p, `output_error{.*fallback.0"`, 4, 1e9)
	short := k.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	denied.Remove()
	awaitSeries(t, p, `redpanda_write_stalls_total{`, 1, 1e9)
	short.Remove()
	want[`orders {"_id":"during"}`], want[`orders {"_id":"large"}`] = `{"_id":"during"}`, `{"_id":"large","n":1.0}`
	k.seen.await(want)
	require.NoError(t, p.Terminate())

	// A refused version and its delete are read together.
	db.Insert("orders", `{"_id": "brief", "z": "`+large+`"}`)
	db.Delete("orders", `{"_id": "brief"}`)
	db.Insert("orders", `{"_id": "last"}`)
	p.Start()
	want[`orders {"_id":"last"}`] = `{"_id":"last"}`
	k.seen.await(want)
	awaitMetric(t, p, `messages_in_flight{`, 0, 0)
	require.NoError(t, p.Terminate())
	assert.Equal(t, 1, k.seen.operations["delete"])

	file, err := os.ReadFile(filepath.Join(p.Dir, "set-aside.jsonl"))
	require.NoError(t, err)
	var aside []string
	for line := range strings.Lines(string(file)) {
		var entry struct {
			Collection, Operation, Error string
			Key                          json.RawMessage `json:"document_key"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &entry))
		assert.Contains(t, entry.Error, "MESSAGE_TOO_LARGE")
		aside = append(aside, fmt.Sprintf("%s %s %s", entry.Collection, entry.Operation, entry.Key))
	}
	assert.Equal(t, []string{`orders read {"_id":"large"}`, `orders insert {"_id":"brief"}`}, aside)
	assert.Contains(t, string(file), `"document":{"_id":"large","z":"`+large+`","n":1.0}`, "the document is kept as it was")
}
