package topology_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// The scenarios take turns, since each disturbs the whole replica set.
func TestThreeMembers(t *testing.T) {
	t.Parallel()
	t.Run("reading from a secondary", readFromASecondary)
	t.Run("elections", surviveElections)
}

func surviveElections(t *testing.T) {
	db := harness.NewDatabase(t, harness.ThreeMembers)
	db.Fill("c", 200, harness.Numbered)
	p := pipeline(db, `{}`)
	blockedCopy(p)
	db.StepDown()
	touch := func(id int) { db.Replace("c", bson.M{"_id": id}, `{"n": 1}`) }
	touch(1)
	p.Sink.Release()
	p.Sink.WaitCount(201)

	touch(2)
	db.StepDown()
	touch(3)
	p.Sink.WaitCount(203)

	primary, err := db.Server.AwaitPrimary(t.Context())
	require.NoError(t, err)
	primary.Kill()
	touch(4)
	require.Len(t, p.WaitCaughtUp(), 204)
	require.NoError(t, p.Replica.Diff("c"))
	require.NoError(t, primary.Start(t.Context()))
}

func readFromASecondary(t *testing.T) {
	db := harness.NewDatabase(t, harness.ThreeMembers)
	primary, err := db.Server.AwaitPrimary(t.Context())
	require.NoError(t, err)
	forbidChaining(t, db)
	db.Fill("c", 100, harness.Numbered)
	db.Run(`{"profile": 2}`)
	p := pipeline(db, `{snapshot_parallelism: 4}`)
	p.Setf(`{url: %q}`, db.Server.URL()+"&readPreference=secondary")
	p.Start()
	p.WaitConverged("c")

	// Each secondary lags in turn. The stream is on one, and each lookup goes to
	// either: one that did not wait for its member would find an old document.
	for n := 1; n <= 6; {
		for _, member := range db.Server.Members {
			if member == primary {
				continue
			}
			updated := func(m harness.Message) bool {
				return m.Operation() == "update" && m.Key() == fmt.Sprintf(`{"_id":{"$numberInt":"%d"}}`, n)
			}
			setLagging(t, member, "alwaysOn")
			db.Update("c", bson.M{"_id": n}, incrementN)
			harness.Eventually(t, func() error {
				if slices.ContainsFunc(p.Sink.Messages(), updated) || serves(t, member, db) {
					return nil
				}
				return errors.New("the update has not come, and nothing waits on the lagging member")
			})
			setLagging(t, member, "off")
			require.Contains(t, p.Sink.WaitFor(updated).Body, `"n":{"$numberInt":"1"}`)
			n++
		}
	}
	p.WaitConverged("c")

	onPrimary, err := db.Collection("system.profile").CountDocuments(t.Context(), bson.M{"appName": db.Name(), "$or": bson.A{
		bson.M{"op": bson.M{"$in": bson.A{"query", "getmore"}}}, bson.M{"command.aggregate": bson.M{"$exists": true}},
	}})
	require.NoError(t, err)
	require.Zero(t, onPrimary)
}

// forbidChaining keeps one secondary from lagging behind the other.
func forbidChaining(t *testing.T, db *harness.Database) {
	t.Helper()
	var config bson.M
	decoder := bson.NewDecoder(bson.NewDocumentReader(bytes.NewReader(db.Admin(`{"replSetGetConfig": 1}`).Lookup("config").Value)))
	decoder.DefaultDocumentM()
	require.NoError(t, decoder.Decode(&config))
	config["version"] = config["version"].(int32) + 100
	config["settings"].(bson.M)["chainingAllowed"] = false
	db.Admin(bson.M{"replSetReconfig": config})
}

// setLagging keeps a member from applying the writes that it replicates.
func setLagging(t *testing.T, m *localserver.Member, mode string) {
	t.Helper()
	command := bson.D{{Key: "configureFailPoint", Value: "rsSyncApplyStop"}, {Key: "mode", Value: mode}}
	require.NoError(t, m.Client.Database("admin").RunCommand(t.Context(), command).Err())
}

// serves reports whether a member is running a read for db's pipeline.
func serves(t *testing.T, m *localserver.Member, db *harness.Database) bool {
	t.Helper()
	command := bson.D{{Key: "currentOp", Value: 1}, {Key: "appName", Value: db.Name()}, {Key: "op", Value: bson.M{"$in": bson.A{"query", "getmore"}}}}
	reply, err := m.Client.Database("admin").RunCommand(t.Context(), command).Raw()
	require.NoError(t, err)
	return !reply.Lookup("inprog", "0").IsZero()
}

func TestAServerThatIsDownIsRetried(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.OneMember)
	server := db.Server.Members[0]
	db.Fill("c", 200, harness.Numbered)
	// The option's default would let an outage last 30 s before it is reported.
	url := db.Server.URL() + "&serverSelectionTimeoutMS=1000"
	copying, streaming, late := pipeline(db, `{}`), pipeline(db, `{}`), pipeline(db, `{}`)
	streaming.Setf(`{url: %q}`, url)
	late.Setf(`{url: %q}`, url)
	blockedCopy(copying)
	streaming.Start()
	streaming.WaitCopied()

	require.NoError(t, server.Stop(t.Context()))
	require.NoError(t, late.Launch())
	late.WaitLog("cannot reach MongoDB at " + server.Address())
	streaming.WaitLog("cannot read the change stream")
	require.Error(t, late.Ready())
	require.Error(t, streaming.Ready())
	copying.Sink.Release()

	require.NoError(t, server.Start(t.Context()))
	late.WaitCopied()
	db.Replace("c", `{"_id": 1}`, `{"n": 1}`)
	for _, p := range []*harness.Pipeline{copying, streaming, late} {
		require.Len(t, p.WaitCaughtUp(), 201)
		require.NoError(t, p.Replica.Diff("c"))
		require.NoError(t, p.Ready())
	}
}
