package harness

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// RollOplog pushes everything written so far out of a TinyOplog deployment's
// oplog. That is so for every database on it: see NewPrivateDatabase.
func (db *Database) RollOplog() {
	db.t.Helper()
	require.NoError(db.t, db.Server.RollOplog(db.t.Context()))
}

// StepDown makes another member of ThreeMembers the primary.
func (db *Database) StepDown() {
	db.t.Helper()
	require.NoError(db.t, db.Server.StepDown(db.t.Context()))
}

// Freeze halts a server until thaw is called or the test ends. It is so for
// every database on it: see NewPrivateDatabase.
func Freeze(t testing.TB, server *localserver.Server) (thaw func()) {
	t.Helper()
	require.NoError(t, server.Freeze())
	thaw = sync.OnceFunc(func() { require.NoError(t, server.Thaw()) })
	t.Cleanup(thaw)
	return thaw
}

// Failure says how commands fail. Set Code, CloseConnection or Stall.
type Failure struct {
	Commands        []string      // such as "getMore", "find" and "aggregate"
	Times           int           // how many fail on each server; 0 for all until Off
	Code            int           // the error that they return
	Labels          []string      // its labels, in place of those that the server would give
	CloseConnection bool          // hang up instead of answering
	Stall           time.Duration // wait this long first
}

// FailPoint is a Failure in force.
type FailPoint struct {
	db     *Database
	before []int64 // each server's count of hits when it was turned on
	off    func()
}

// FailCommand fails the commands of this database's pipelines, which it knows
// by their app_name, and of no other client. A server has one such fail point,
// so any other call waits until Off, or until this test ends.
func (db *Database) FailCommand(f Failure) *FailPoint {
	db.t.Helper()
	data := bson.M{"failCommands": f.Commands, "appName": db.Name(), "closeConnection": f.CloseConnection}
	if f.Code != 0 {
		data["errorCode"] = f.Code
	}
	if f.Labels != nil {
		data["errorLabels"] = f.Labels
	}
	if f.Stall > 0 {
		data["blockConnection"], data["blockTimeMS"] = true, f.Stall.Milliseconds()
	}
	var mode any = "alwaysOn"
	if f.Times > 0 {
		mode = bson.M{"times": f.Times}
	}

	db.server.failPoint.Lock()
	p := &FailPoint{db: db}
	p.off = sync.OnceFunc(func() {
		defer db.server.failPoint.Unlock()
		p.configure("off", bson.M{})
	})
	db.t.Cleanup(p.Off)
	p.before = p.configure(mode, data)
	return p
}

// Off ends the failure.
func (p *FailPoint) Off() { p.off() }

// WaitHit waits until a command has met the failure.
func (p *FailPoint) WaitHit() {
	p.db.t.Helper()
	Eventually(p.db.t, func() error {
		var err error
		for i, m := range p.db.Server.Entrances() {
			err = m.Client.Database("admin").RunCommand(p.db.t.Context(), bson.D{
				{Key: "waitForFailPoint", Value: "failCommand"},
				{Key: "timesEntered", Value: p.before[i] + 1},
				{Key: "maxTimeMS", Value: 10},
			}).Err()
			if err == nil {
				return nil
			}
		}
		return fmt.Errorf("no command has met the failure: %w", err)
	})
}

// configure returns how often each server has hit the fail point so far.
func (p *FailPoint) configure(mode any, data bson.M) []int64 {
	p.db.t.Helper()
	var hits []int64
	for _, m := range p.db.Server.Entrances() {
		reply, err := m.Client.Database("admin").RunCommand(context.Background(), bson.D{
			{Key: "configureFailPoint", Value: "failCommand"},
			{Key: "mode", Value: mode},
			{Key: "data", Value: data},
		}).Raw()
		require.NoError(p.db.t, err)
		hits = append(hits, reply.Lookup("count").AsInt64())
	}
	return hits
}
