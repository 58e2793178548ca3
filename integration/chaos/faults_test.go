package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// fault is one kind of trouble. It is over when inject returns, but the
// pipeline may still be recovering when the next one comes.
type fault struct {
	name   string
	weight int // the cheap ones are the more frequent
	inject func(*run)
}

var (
	stall  = fault{"sink stalls", 32, (*run).stallSink}
	outage = fault{"sink rejects all", 32, (*run).failSink}
	gap    = fault{"gap", 4, (*run).loseOplog}

	faults = []fault{
		stall, outage, gap,
		{"SIGKILL", 29, (*run).crash},
		{"SIGTERM", 3, (*run).restart},
		{"hand-over", 3, (*run).handOver},
		{"SIGKILL of the holder", 3, (*run).killHolder},
		{"SIGSTOP of the holder", 3, (*run).freezeHolder},
		{"step-down", 10, func(r *run) { r.db.StepDown() }},
		{"command fails", 56, (*run).failCommand},
		{"connection closes", 24, (*run).closeConnection},
		{"eviction", 3, (*run).evictKeys},
		{"replaced collection", 3, (*run).replaceCollection},
		{"backfill", 4, (*run).backfill},
		{"connections go silent", 1, (*run).silenceConnections},
		{"primary freezes", 1, (*run).freezePrimary},
		{"secondary freezes", 6, (*run).freezeSecondary},
	}
)

// plan picks n faults by weight, and every kind at least once if n allows.
func plan(random *rand.Rand, n int) []fault {
	var urn []fault
	for _, f := range faults {
		urn = append(urn, slices.Repeat([]fault{f}, f.weight)...)
	}
	picked := slices.Clone(faults)
	for len(picked) < n {
		picked = append(picked, urn[random.IntN(len(urn))])
	}
	random.Shuffle(len(picked), func(i, j int) { picked[i], picked[j] = picked[j], picked[i] })
	return picked[:n]
}

// stallSink lets batches pile up behind a blocked sink, and then go at once.
func (r *run) stallSink() {
	r.pipeline.Sink.Block()
	r.pipeline.Sink.WaitBlocked()
	awaitMore(r.t, "writes", &r.writer.writes, 30)
	r.pipeline.Sink.Release()
}

func (r *run) failSink() {
	r.sinkDown.Store(true)
	defer r.sinkDown.Store(false)
	awaitMore(r.t, "rejections", &r.rejected, 1+r.random.Int64N(3))
}

func (r *run) crash() {
	r.kill()
	r.pipeline.StartBinary()
}

func (r *run) restart() {
	r.pipeline.Stop()
	r.pipeline.StartBinary()
}

// failCommand fails the change stream or a lookup, with an error that the
// driver recovers from by itself or one that it passes on.
func (r *run) failCommand() {
	const hostUnreachable, unknownError, cursorNotFound, exceededTimeLimit, interrupted = 6, 8, 43, 262, 11601
	codes := []int{hostUnreachable, unknownError, cursorNotFound, exceededTimeLimit, interrupted}
	r.fail(harness.Failure{Code: codes[r.random.IntN(len(codes))]})
}

func (r *run) closeConnection() { r.fail(harness.Failure{CloseConnection: true}) }

// fail hits one or two commands. The second is often the attempt to recover.
func (r *run) fail(failure harness.Failure) {
	failure.Commands = [][]string{{"getMore"}, {"getMore", "aggregate"}, {"find"}}[r.random.IntN(3)]
	failure.Times = 1 + r.random.IntN(2)
	point := r.db.FailCommand(failure)
	defer point.Off()
	point.WaitHit()
	r.awaitMessages(1)
}

// silenceConnections waits for a write made after the silence began, since
// messages that were read before it prove nothing.
func (r *run) silenceConnections() {
	for _, proxy := range r.proxies {
		proxy.SilenceOpen()
	}
	r.awaitWrite(r.db.Client())
}

// freezePrimary thaws the primary only once the pipeline has followed its successor.
func (r *run) freezePrimary() {
	frozen := r.primary()
	thaw := harness.Freeze(r.t, frozen.Server)
	// Its threads stop one by one, and it may still answer once.
	next := r.primary()
	for next == frozen {
		next = r.primary()
	}
	r.awaitWrite(next.Client)
	thaw()
	r.awaitAllMembers()
}

// freezeSecondary may hit the stream, which stays on its member after a
// step-down, and so ends after a time and not after a number of messages.
func (r *run) freezeSecondary() {
	primary := r.primary()
	members := slices.DeleteFunc(slices.Clone(r.db.Server.Members), func(m *localserver.Member) bool { return m == primary })
	thaw := harness.Freeze(r.t, members[r.random.IntN(len(members))].Server)
	harness.Delay(r.t.Context(), time.Duration(r.random.IntN(400))*time.Millisecond)
	thaw()
	r.awaitAllMembers()
}

func (r *run) primary() *localserver.Member {
	primary, err := r.db.Server.AwaitPrimary(r.t.Context())
	require.NoError(r.t, err)
	return primary
}

// awaitWrite inserts a document that the writer never touches, and waits for its message.
func (r *run) awaitWrite(client *mongo.Client) {
	id := bson.NewObjectID()
	_, err := client.Database(r.db.Name()).Collection(collections[0]).InsertOne(r.t.Context(), bson.M{"_id": id, "group": groups, "changed_at": time.Now()})
	require.NoError(r.t, err)
	r.pipeline.Sink.WaitFor(func(m harness.Message) bool { return strings.Contains(m.Key(), id.Hex()) })
}

// awaitAllMembers waits out a thawed member's rollback, which the next fault would trip over.
func (r *run) awaitAllMembers() {
	harness.Eventually(r.t, func() error {
		return r.primary().Client.Database("admin").RunCommand(r.t.Context(), bson.D{
			{Key: "appendOplogNote", Value: 1},
			{Key: "data", Value: bson.M{}},
			{Key: "writeConcern", Value: bson.M{"w": len(r.db.Server.Members), "wtimeout": 1000}},
		}).Err()
	})
}

// loseOplog rolls the oplog past the stored position while the pipeline is down.
func (r *run) loseOplog() {
	// The input gives up, by design, after three repairs with no progress between them.
	awaitMore(r.t, "advances of the position", &r.watcher.advances, 2)
	r.awaitKeys(false)
	r.kill()
	awaitMore(r.t, "writes", &r.writer.writes, 30)
	r.db.RollOplog()
	r.copying = true
	r.pipeline.StartBinary()
	harness.Eventually(r.t, func() error {
		if r.pipeline.Metric("mongodb_cdc_gaps_total") == 0 {
			return errors.New("the input has noticed no gap")
		}
		return nil
	})
}

// backfill makes the replica lose a group of documents, which only the
// backfill can give back.
func (r *run) backfill() {
	r.kill()
	collection, group := collections[r.random.IntN(len(collections))], r.random.Int64N(groups)
	r.pipeline.Replica.Forget(collection, func(doc bson.Raw) bool { return doc.Lookup("group").AsInt64() == group })
	r.backfills = append(r.backfills, fmt.Sprintf(`{id: b%d, collection: %s, filter: '{"group": %d}'}`, len(r.backfills), collection, group))
	r.pipeline.Setf("backfills: [%s]", strings.Join(r.backfills, ", "))
	r.spare.Setf("backfills: [%s]", strings.Join(r.backfills, ", "))
	r.copying = true
	r.pipeline.StartBinary()
}
