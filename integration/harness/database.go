package harness

import (
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// Database is one test's own database, connected as root.
//
// Its helpers take a document, filter or command either as a string of
// Extended JSON or as anything that the driver marshals.
type Database struct {
	*mongo.Database
	// Server is the deployment that holds the database.
	Server *localserver.Deployment

	t      testing.TB
	server *server
}

// NewDatabase returns an empty database on a deployment that the package's
// tests share, started when it is first asked for.
func NewDatabase(t testing.TB, opts localserver.Options) *Database {
	t.Helper()
	s, err := sharedServer(opts)
	require.NoError(t, err)
	return newDatabase(t, s, freshName())
}

// NewPrivateDatabase is NewDatabase on a deployment of the test's own, which
// takes a few seconds to start. It suits a parallel test that rolls the oplog,
// restarts a member or holds an election.
func NewPrivateDatabase(t testing.TB, opts localserver.Options) *Database {
	t.Helper()
	deployment, err := localserver.Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, deployment.Close()) })
	return newDatabase(t, &server{Deployment: deployment}, freshName())
}

// Sibling returns the database of that name on the same deployment.
func (db *Database) Sibling(name string) *Database { return newDatabase(db.t, db.server, name) }

func newDatabase(t testing.TB, s *server, name string) *Database {
	return &Database{Database: s.Client.Database(name), Server: s.Deployment, t: t, server: s}
}

func freshName() string { return "test_" + strings.ToLower(rand.Text()[:10]) }

// NeedsVersion skips a test of something that MongoDB gained in major.minor,
// if the server is older.
func (db *Database) NeedsVersion(major, minor int) {
	db.t.Helper()
	if !db.Server.AtLeast(major, minor) {
		db.t.Skipf("needs MongoDB %d.%d; the server is %v", major, minor, db.Server.Version)
	}
}

// Doc parses a document in Extended JSON.
func Doc(t testing.TB, extJSON string) bson.Raw {
	t.Helper()
	var doc bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON([]byte(extJSON), false, &doc), extJSON)
	return doc
}

func (db *Database) document(v any) any {
	db.t.Helper()
	if text, ok := v.(string); ok {
		return Doc(db.t, text)
	}
	return v
}

// Insert inserts the documents in order.
func (db *Database) Insert(collection string, docs ...any) {
	db.t.Helper()
	db.Fill(collection, len(docs), func(i int) any { return docs[i] })
}

// Fill inserts doc(0) to doc(n-1) in order.
func (db *Database) Fill(collection string, n int, doc func(i int) any) {
	db.t.Helper()
	docs := make([]any, n)
	for i := range docs {
		docs[i] = db.document(doc(i))
	}
	into := db.Collection(collection)
	if db.Server.Router != nil {
		// A retryable write to two shards is refused if another test's migration comes between them.
		client, err := mongo.Connect(options.Client().ApplyURI(db.Server.URL()).SetRetryWrites(false))
		require.NoError(db.t, err)
		defer func() { require.NoError(db.t, client.Disconnect(db.t.Context())) }()
		into = client.Database(db.Name()).Collection(collection)
	}
	_, err := into.InsertMany(db.t.Context(), docs)
	require.NoError(db.t, err)
}

// Update updates every document that matches, which must be one at least.
func (db *Database) Update(collection string, filter, update any) {
	db.t.Helper()
	result, err := db.Collection(collection).UpdateMany(db.t.Context(), db.document(filter), db.document(update))
	require.NoError(db.t, err)
	require.NotZero(db.t, result.MatchedCount, "nothing matches %v", filter)
}

// Replace replaces one document that matches.
func (db *Database) Replace(collection string, filter, doc any) {
	db.t.Helper()
	result, err := db.Collection(collection).ReplaceOne(db.t.Context(), db.document(filter), db.document(doc))
	require.NoError(db.t, err)
	require.NotZero(db.t, result.MatchedCount, "nothing matches %v", filter)
}

// Delete deletes every document that matches, which must be one at least.
func (db *Database) Delete(collection string, filter any) {
	db.t.Helper()
	result, err := db.Collection(collection).DeleteMany(db.t.Context(), db.document(filter))
	require.NoError(db.t, err)
	require.NotZero(db.t, result.DeletedCount, "nothing matches %v", filter)
}

// Run runs a command on the database and returns the reply.
func (db *Database) Run(command any) bson.Raw {
	db.t.Helper()
	reply, err := db.RunCommand(db.t.Context(), db.document(command)).Raw()
	require.NoError(db.t, err)
	return reply
}

// Admin runs a command on the admin database and returns the reply.
func (db *Database) Admin(command any) bson.Raw {
	db.t.Helper()
	return db.Sibling("admin").Run(command)
}

// NewUser creates a user of the admin database, on a Secure deployment, whose
// only right is role on this database. See Server.URLAs.
func (db *Database) NewUser(password, role string) *url.Userinfo {
	db.t.Helper()
	name := freshName()
	db.Admin(bson.D{
		{Key: "createUser", Value: name},
		{Key: "pwd", Value: password},
		{Key: "roles", Value: bson.A{bson.M{"role": role, "db": db.Name()}}},
	})
	return url.UserPassword(name, password)
}

// Now returns a cluster time that is later than every write made so far
// through Server.Client, and than every write acknowledged by a replica set.
func (db *Database) Now() bson.Timestamp {
	db.t.Helper()
	reply := db.Sibling("harness").Run(`{"insert": "ticks", "documents": [{}]}`)
	t, i := reply.Lookup("operationTime").Timestamp()
	return bson.Timestamp{T: t, I: i}
}
