package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

const outbox = "outbox_messages"

type outboxRecord struct {
	MessageID    string            `bson:"MessageId"`
	EventType    string            `bson:"EventType"`
	ChannelID    string            `bson:"ChannelId"`
	Payload      string            `bson:"Payload"`
	Headers      map[string]string `bson:"Headers"`
	OrderingKey  string            `bson:"OrderingKey"`
	CreatedAt    time.Time         `bson:"CreatedAtUtc"`
	DispatchedAt *time.Time        `bson:"DispatchedAtUtc"`
	Attempts     int               `bson:"DispatchAttemptCount"`
	NextAttempt  *time.Time        `bson:"NextAttemptAtUtc"`
	LastError    string            `bson:"LastError"`
}

func staged(t *testing.T, db *harness.Database) []outboxRecord {
	return findAll[outboxRecord](t, db, outbox, "StagedAt")
}

// newStager returns a function that writes one batch to a mongodb_outbox output.
// Each body, up to its first space, is the message's id.
func newStager(t *testing.T, db *harness.Database, fields string) func(bodies ...string) error {
	var produce service.MessageBatchHandlerFunc
	stream(t, func(b *service.StreamBuilder) {
		var err error
		produce, err = b.AddBatchProducerFunc()
		require.NoError(t, err)
		require.NoError(t, b.AddOutputYAML(component(db, "mongodb_outbox", `message_id: "${! @id }", `+fields)))
	})
	return func(bodies ...string) error {
		var batch service.MessageBatch
		for _, body := range bodies {
			msg := service.NewMessage([]byte(body))
			id, _, _ := strings.Cut(body, " ")
			msg.MetaSet("id", id)
			batch = append(batch, msg)
		}
		return produce(t.Context(), batch)
	}
}

// batchError is what a producer gets for a batch that is rejected in part.
type batchError interface {
	error
	IndexedErrors() int
}

func payloads(records []outboxRecord) (all []string) {
	for _, r := range records {
		all = append(all, r.Payload)
	}
	return all
}

func TestEachChangeIsStagedOnceAndInOrderDespiteKills(t *testing.T) {
	db := newDatabase(t)
	changes := countUnderKills(t, db, "outbox.yaml", outbox, bson.M{"EventType": "delete"})

	records := staged(t, db)
	require.Len(t, records, changes)
	for i, r := range records[1 : changes-1] {
		require.EqualValues(t, i+1, harness.Doc(t, r.Payload).Lookup("updateDescription", "updatedFields", "n").AsInt64())
	}
	first := records[0]
	require.Regexp(t, `^mongocdc:\S+$`, first.MessageID)
	require.Equal(t, "insert", first.EventType)
	require.Equal(t, "orders", first.ChannelID)
	require.Contains(t, first.Payload, `"fullDocument":{"_id":1,"n":0}`)
	require.JSONEq(t, `{"_id":{"$numberInt":"1"}}`, first.Headers["document_key"])
	require.Equal(t, db.Name()+".orders "+first.Headers["document_key"], first.OrderingKey)
	require.WithinDuration(t, time.Now(), first.CreatedAt, time.Hour)
	require.Equal(t, changes, count(t, db, outbox, bson.M{
		"DispatchedAtUtc": bson.M{"$type": "null"}, "DispatchAttemptCount": 0, "TenantId": bson.M{"$exists": false},
	}))
	require.Positive(t, count(t, db, "cdc_change_stream_checkpoints", bson.M{}))
}

func TestStagingOrderHoldsAcrossWritersAndRepeats(t *testing.T) {
	db := newDatabase(t)
	writers := []func(...string) error{newStager(t, db, ""), newStager(t, db, "")}
	var want []string
	for i := range 10 {
		want = append(want, fmt.Sprint(99-i, "b"), fmt.Sprint(99-i, "a"))
		require.NoError(t, writers[i%2](want...))
	}
	require.Equal(t, want, payloads(staged(t, db)))
}

func TestOnlyARepeatedMessageIDCountsAsStaged(t *testing.T) {
	db := newDatabase(t)
	db.Run(`{"createIndexes": "outbox_messages", "indexes": [
		{"key": {"CorrelationId": 1}, "name": "theirs", "unique": true},
		{"key": {"MessageId": 1}, "name": "named_otherwise", "unique": true}]}`)
	stage := newStager(t, db, `correlation_id: '${! content().string().split(" ").index(1) }'`)

	require.NoError(t, stage("a x"))
	require.NoError(t, stage("a x"), "a repeat breaks both indexes")
	err := stage("b x", "c y", " z", "a x")

	var rejected batchError
	require.ErrorAs(t, err, &rejected)
	require.Equal(t, 2, rejected.IndexedErrors(), "b breaks the other index, and one message has no id")
	require.Equal(t, []string{"a x", "c y"}, payloads(staged(t, db)))
}

func TestAPatternNeverCapturesTheOutbox(t *testing.T) {
	for name, c := range map[string]struct {
		host   string
		exists bool
	}{
		"by one address":                   {"127.0.0.1", false},
		"by another address":               {"localhost", false},
		"by another, and existing already": {"localhost", true},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			require.Contains(t, db.Server.URL(), "127.0.0.1")
			if c.exists {
				db.Run(bson.M{"create": outbox})
			}
			example(t, db, "outbox.yaml", "input.mongodb_cdc.collection_patterns=.*",
				"output.mongodb_outbox.url="+strings.Replace(db.Server.URL(), "127.0.0.1", c.host, 1)).Start()
			for n := range 3 {
				db.Insert("other", bson.M{"_id": n})
				waitCount(t, db, outbox, bson.M{"ChannelId": "other"}, n+1)
			}
			require.Len(t, staged(t, db), 3)
		})
	}
}

func TestAPatternCapturesTheNamesakeOfAnOutboxElsewhere(t *testing.T) {
	// Any two sharded clusters describe themselves alike.
	for name, topology := range map[string]localserver.Options{"replica sets": harness.OneMember, "sharded clusters": harness.TwoShards} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, topology)
			elsewhere := harness.NewPrivateDatabase(t, topology).Sibling(db.Name())
			db.Insert(outbox, bson.M{"_id": "copied"})
			example(t, db, "outbox.yaml", "input.mongodb_cdc.collection_patterns=.*", "input.mongodb_cdc.stream_snapshot=true",
				"output.mongodb_outbox.url="+elsewhere.Server.URL()).Start()
			waitCount(t, elsewhere, outbox, bson.M{"ChannelId": outbox, "EventType": "read"}, 1)
			db.Insert(outbox, bson.M{"_id": "streamed"})
			waitCount(t, elsewhere, outbox, bson.M{"ChannelId": outbox, "EventType": "insert"}, 1)
		})
	}
}
