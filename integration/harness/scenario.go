package harness

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
)

// RejectAfter has the sink accept the first messages that it is offered, until it
// has n in all, and reject every batch that holds a later one. The input splits
// such a batch, so a graceful stop then leaves the checkpoint exactly after the n-th.
func (s *Sink) RejectAfter(n int) {
	var mu sync.Mutex
	room, wanted := n-len(s.Messages()), map[any]bool{}
	s.Decide(func(_ context.Context, batch Messages) Verdict {
		mu.Lock()
		defer mu.Unlock()
		for _, m := range batch {
			if id := m.Meta["event_id"]; len(wanted) < room {
				wanted[id] = true
			} else if !wanted[id] {
				return RejectBatch()
			}
		}
		return Accept()
	})
}

// RunFor starts the pipeline, lets it deliver n more messages, and stops it.
func (p *Pipeline) RunFor(n int) {
	p.t.Helper()
	total := len(p.Sink.Messages()) + n
	p.Sink.RejectAfter(total)
	require.NoError(p.t, p.Launch())
	p.Sink.WaitCount(total)
	p.Stop()
	p.Sink.Decide(nil)
}

// Mark starts the pipeline and stops it again, which stores its position.
func (p *Pipeline) Mark() {
	p.t.Helper()
	p.Start()
	p.Stop()
}

// WaitStored waits until the stored state satisfies a condition, and returns it.
func (p *Pipeline) WaitStored(satisfies func(*checkpoint.State) bool) *checkpoint.State {
	p.t.Helper()
	var state *checkpoint.State
	Eventually(p.t, func() error {
		stored, _ := p.Checkpoint()
		c, err := checkpoint.Decode([]byte(stored))
		if err != nil {
			return err
		}
		if state = &c.State; !satisfies(state) {
			return fmt.Errorf("the checkpoint is still %.2000s", stored)
		}
		return nil
	})
	return state
}

// Copies returns the unfinished copies of a state.
func Copies(s *checkpoint.State) []checkpoint.Job {
	return slices.DeleteFunc(s.AllJobs(), func(j checkpoint.Job) bool { return j.Kind != checkpoint.Copy })
}

// WaitCopied waits until the checkpoint has no unfinished copy, and returns the
// accepted messages.
func (p *Pipeline) WaitCopied() Messages {
	p.t.Helper()
	p.WaitStored(func(s *checkpoint.State) bool { return len(Copies(s)) == 0 })
	return p.Sink.Messages()
}

// Hits returns how many commands have met the failure.
func (p *FailPoint) Hits() int64 {
	p.db.t.Helper()
	var hits int64
	for i, m := range p.db.Server.Entrances() {
		reply, err := m.Client.Database("admin").RunCommand(p.db.t.Context(), Doc(p.db.t, `{"getParameter": 1, "failpoint.failCommand": 1}`)).Raw()
		require.NoError(p.db.t, err)
		hits += reply.Lookup("failpoint.failCommand", "timesEntered").AsInt64() - p.before[i]
	}
	return hits
}

// Transact makes the writes, which must use the context that they are given, in
// one transaction.
func (db *Database) Transact(writes func(context.Context) error) {
	db.t.Helper()
	session, err := db.Client().StartSession()
	require.NoError(db.t, err)
	defer session.EndSession(db.t.Context())
	_, err = session.WithTransaction(db.t.Context(), func(ctx context.Context) (any, error) { return nil, writes(ctx) })
	require.NoError(db.t, err)
}

// Numbered returns the document {_id: i, n: 0}, for Fill.
func Numbered(i int) any { return bson.D{{Key: "_id", Value: i}, {Key: "n", Value: 0}} }
