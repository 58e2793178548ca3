package distribution_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// configFile is a pipeline whose input has the given fields, and whose cache is
// the working directory.
func configFile(t *testing.T, url, database, fields string) string {
	return writeFile(t, t.TempDir(), "pipeline.yaml", `
input: {mongodb_cdc: {url: %q, database: %q, checkpoint_cache: c, %s}}
output: {drop: {}}
cache_resources: [{label: c, file: {directory: .}}]`, url, database, fields)
}

func TestStatusFollowsAPipelineThroughItsLife(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	db.Fill("orders", 100, func(i int) any { return bson.M{"_id": i} })
	p := db.Pipeline(`{collections: [orders, later], stream_snapshot: true, read_batch_size: 10, checkpoint_limit: 10}`)
	p.Sink.BlockAfter(30)
	p.StartBinary()
	p.Sink.WaitBlocked()
	check := func(flags ...string) report { return statusOf(t, nil, append(flags, p.ConfigFile())...) }

	// Beside the running pipeline, whose HTTP port is taken.
	harness.Eventually(t, func() error {
		if copies := fmt.Sprint(check().only(t).Checkpoint.Copies); copies != fmt.Sprintf("[{orders initial %d 100}]", len(p.Sink.Messages())) {
			return fmt.Errorf("the copies are %s", copies)
		}
		return nil
	})
	p.Sink.Release()
	p.Sink.WaitCount(100)
	db.Delete("orders", `{"_id": 7}`)
	last := p.WaitCaughtUp().Where("operation", "delete")[0]
	p.Stop()

	stored, position := p.Checkpoint()
	before, err := os.Stat(p.CheckpointFile())
	require.NoError(t, err)
	r := check()
	in := r.only(t)
	require.True(t, r.OK, in.problems())
	assert.Equal(t, "replica set", in.Server.Topology)
	assert.Equal(t, fmt.Sprintf("%d.%d.%d", db.Server.Version[0], db.Server.Version[1], db.Server.Version[2]), in.Server.Version)
	assert.Equal(t, position, in.Checkpoint.Position)
	assert.Equal(t, new(true), in.Checkpoint.Resumable)
	assert.Equal(t, last.Meta["event_id"]+" delete", in.Checkpoint.LastEvent.ID+" "+in.Checkpoint.LastEvent.Operation)
	assert.Empty(t, in.Checkpoint.Copies)
	assert.NotNil(t, in.Checkpoint.AgeSeconds)
	assert.NotNil(t, in.Oplog.HeadroomSeconds)
	assert.Equal(t, []string{`Collection "later" does not exist yet; it is captured once it is created`}, in.Warnings)
	text, _ := status(t, nil, p.ConfigFile())
	assert.Regexp(t, `(?s)replica set.*"orders": images off.*old, resumable.*\(delete\).*of headroom.*warning.*can run, but read the warnings`, text)

	db.RollOplog()
	for flag, cure := range map[string]string{"stream_snapshot=true": "repairs the gap with a copy", "stream_snapshot=false": "set on_unresumable_position: reset"} {
		r = check("-s", "input.mongodb_cdc."+flag)
		assert.False(t, r.OK)
		assert.Equal(t, new(false), r.only(t).Checkpoint.Resumable)
		assert.Regexp(t, "has left the oplog.*"+cure, r.only(t).problems())
	}
	after, err := os.Stat(p.CheckpointFile())
	require.NoError(t, err)
	assert.Equal(t, before.ModTime(), after.ModTime())

	p.SetCheckpoint(strings.ReplaceAll(stored, db.Name(), "other"))
	assert.Contains(t, check().only(t).problems(), `belongs to database "other"`)

	p.SetCheckpoint(stored)
	p.Overrides = "metrics: {prometheus: {}}"
	awaitMetric(t, p.LaunchBinary(), `gaps_total{.*action="repair"`, 1, 1)
}

func TestStatusShowsWhatIsCapturedOfEachCollection(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	db.Insert("users", `{"_id": 1}`)
	text, success := status(t, nil, configFile(t, db.Server.URL(), "", fmt.Sprintf(`database_patterns: [%q], collection_patterns: [".*"], `, db.Name())+
		`filters: {orders: '{"region": "QZ"}'}, include_fields: {users: [name]}, exclude_fields: {"*": [pan]}, `+
		`ignore_updates: {users: [seen], usres: [seen]}, map_fields: {orders: [stock], odrers: [stock]}, requests: {stdin: {}}`))
	require.True(t, success, text)
	text = strings.Join(strings.Fields(text), " ")
	for _, want := range []string{
		"databases all that match [`" + db.Name() + "`] privileges may read the deployment's",
		db.Name() + `.orders": images off, filtered exclude_fields: pan map_fields: stock `,
		db.Name() + `.users": images off include_fields: _id, name exclude_fields: pan ignore_updates: seen `,
		"requests taken by",
		`ignore_updates names collection "usres", which does not exist`,
		`map_fields names collection "odrers", which does not exist`,
	} {
		assert.Contains(t, text, want)
	}
}

func TestStatusChecksLoginAndPrivileges(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	db.Insert("orders", `{"_id": 1}`)
	reader := db.NewUser("QZ@:/#%", "read")
	check := func(url, database, fields string) inputReport {
		return statusOf(t, nil, configFile(t, url, database, "collections: [orders], "+fields)).only(t)
	}

	in := check(db.Server.URLAs(reader), db.Name(), "")
	assert.Empty(t, in.Problems)
	assert.True(t, in.StreamReadable)
	assert.False(t, in.Checkpoint.Stored)
	assert.Nil(t, in.Oplog, "the read role may not see the oplog, which is no problem")

	in = check(db.Server.URLAs(reader), "elsewhere", "")
	assert.False(t, in.StreamReadable)
	assert.Contains(t, in.problems(), "the role `read` on database \"elsewhere\"")

	assert.Contains(t, check(db.Server.URLAs(nil), db.Name(), "password: QZwrong, username: "+reader.Username()).problems(), "check username and password")
}

func TestStatusNamesEachProblemWithItsCure(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	db.Run(`{"create": "recent", "viewOn": "orders"}`)
	nobody, err := localserver.ReservePort()
	require.NoError(t, err)
	defer nobody.Release()
	images := `collMod: "orders"`
	if !db.Server.AtLeast(6, 0) {
		images = "needs MongoDB 6.0"
	}

	for _, c := range []struct{ url, fields, want string }{
		{db.Server.URL(), "collections: [orders], document_mode: pre_and_post_images", images},
		{db.Server.URL(), "collections: [recent]", `"recent" is a view`},
		{db.Server.URL(), "collections: [orders], start_at: '2001-01-01T00:00:00Z'", "before the start of the oplog"},
		{db.Server.URL(), `collections: [orders], backfills: [{id: b, collection: orders, filter: '{"$bad": 1}'}]`, "cannot run the filter"},
		{db.Server.URL(), "collections: [orders], checkpoint_limit: 0", "checkpoint_limit"},
		{db.Server.URL(), "collections: [orders], colections: []", "colections not recognised"},
		{"mongodb://u:QZ@QZ/QZ@127.0.0.1", "collections: [orders]", "percent-encode"},
		{"mongodb://u:QZ@" + nobody.Address() + "/?serverSelectionTimeoutMS=200", "collections: [orders]", "cannot reach MongoDB"},
	} {
		text, success := status(t, nil, configFile(t, c.url, db.Name(), c.fields))
		assert.False(t, success, c.fields)
		assert.Regexp(t, "PROBLEM .*"+c.want, text)
	}

	assert.Contains(t, statusOf(t, nil, "/missing.yaml").Problems[0], "missing.yaml")
	assert.Contains(t, statusOf(t, nil, writeFile(t, t.TempDir(), "empty.yaml", "input: {stdin: {}}")).Problems[0], "no mongodb_cdc input")
	assert.Contains(t, statusOf(t, nil, harness.Example(t, "stdout.yaml")).Problems[0], "MONGO_URL")
}

func TestStatusTellsHowToTurnAStandaloneServerIntoAReplicaSet(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.Standalone)

	r := statusOf(t, nil, configFile(t, db.Server.URL(), db.Name(), "collections: [orders]"))
	assert.False(t, r.OK)
	assert.False(t, r.only(t).StreamReadable)
	assert.Regexp(t, `^MongoDB is a standalone server.*--replSet.*rs\.initiate.*$`, r.only(t).problems())
}

func TestStatusReadsTheConfigAsRunDoesAndStartsNothing(t *testing.T) {
	t.Parallel()
	db, dir := harness.NewDatabase(t, harness.OneMember), t.TempDir()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	env := writeFile(t, dir, "env", "FROM_FILE=%s\n", db.Name())
	writeFile(t, dir, "caches.yaml", "cache_resources: [{label: c, file: {directory: .}}]")
	// A log or an output would leave a file in the working directory.
	config := writeFile(t, dir, "pipeline.yaml", `
http: {address: %q}
logger: {file: {path: log.txt}}
input:
  broker:
    inputs:
      - generate: {mapping: 'root = "x"', interval: 1ms}
      - mongodb_cdc: {url: &url "${FROM_ENV}", database: "${FROM_FILE}", collections: [a], checkpoint_cache: c}
input_resources:
  - {label: second, mongodb_cdc: {url: *url, database: "${FROM_FILE}", collections: [a], checkpoint_cache: c, checkpoint_key: second}}
output: {file: {path: out.txt}}`, taken.Addr())
	url := []string{"FROM_ENV=" + db.Server.URL()}

	r := statusOf(t, url, "-e", env, "-r", filepath.Join(dir, "cach*.yaml"), config)
	require.True(t, r.OK, "%+v", r)
	require.Len(t, r.Inputs, 2)
	assert.Equal(t, "input.broker.inputs.1 "+db.Name(), r.Inputs[0].Path+" "+r.Inputs[0].Database)
	assert.Equal(t, "second "+db.Name(), r.Inputs[1].Label+" "+r.Inputs[1].Database)

	numeric := statusOf(t, nil, configFile(t, db.Server.URL(), db.Name(), "collections: [007]")).only(t)
	assert.Contains(t, numeric.Warnings[0], `"007"`)

	assert.Contains(t, statusOf(t, url, "-e", env, config).Inputs[0].problems(), "pass its file with -r")
}
