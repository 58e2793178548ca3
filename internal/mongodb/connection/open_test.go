package connection

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/dns"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// open opens and closes a client.
func open(t *testing.T, url string, lines ...string) error {
	client, err := mustParse(t, url, lines...).Open(t.Context())
	if err == nil {
		require.NoError(t, client.Disconnect(t.Context()))
	}
	return err
}

func TestOpenOnASecureServer(t *testing.T) {
	t.Parallel()
	db, err := localserver.Start(t.Context(), localserver.Options{Secure: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	const password = "QZ@a:b/c#d%e f+g"
	require.NoError(t, db.Client.Database("users").RunCommand(t.Context(),
		bson.D{{Key: "createUser", Value: "reader"}, {Key: "pwd", Value: password}, {Key: "roles", Value: bson.A{}}}).Err())
	anonymous, fields := db.URLAs(nil), "username: reader\npassword: "+strconv.Quote(password)

	t.Run("the fields log in with the URL's source and mechanism", func(t *testing.T) {
		client, err := mustParse(t, anonymous+"&authSource=users&authMechanism=SCRAM-SHA-1", fields, "app_name: orders-cdc").Open(t.Context())
		require.NoError(t, err)
		defer func() { assert.NoError(t, client.Disconnect(t.Context())) }()
		own, err := client.Database("admin").RunCommand(t.Context(), bson.D{{Key: "currentOp", Value: 1}, {Key: "$ownOps", Value: true}}).Raw()
		require.NoError(t, err)
		assert.Contains(t, own.String(), `"appName": "orders-cdc"`)
		assert.Contains(t, own.String(), `"user": "reader"`)
	})
	t.Run("an escaped password logs in from the URL", func(t *testing.T) {
		require.NoError(t, open(t, db.URLAs(url.UserPassword("reader", password))+"&authSource=users"))
	})
	t.Run("a wrong password or source is explained", func(t *testing.T) {
		for source, err := range map[string]error{
			"users": open(t, anonymous+"&authSource=users", "username: reader\npassword: QZwrong"),
			"admin": open(t, anonymous, fields),
		} {
			require.ErrorContains(t, err, `for user "reader" of database "`+source+`": check username and password, and set authSource`)
			assert.NotContains(t, err.Error(), "QZ")
		}
	})

	const brief = "&serverSelectionTimeoutMS=1500"
	for name, c := range map[string]struct{ url, want string }{
		"an untrusted certificate": {"mongodb://" + db.Members[0].Address() + "/?tls=true" + brief, "certificate"},
		"another set's name":       {strings.Replace(anonymous, "rs0", "other", 1) + brief, "its replicaSet option against the set's name"},
		"no suitable member":       {anonymous + "&readPreference=secondary" + brief, "suits the read preference secondary"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.ErrorContains(t, open(t, c.url), c.want)
		})
	}
}

func TestUnreachableServerIsReportedLongBeforeTheDriversTimeout(t *testing.T) {
	t.Parallel()
	port, err := localserver.ReservePort()
	require.NoError(t, err)
	defer port.Release()
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second) // the driver's is 30
	defer cancel()

	_, err = mustParse(t, "mongodb://u:QZ@"+port.Address()).Open(ctx)
	require.ErrorContains(t, err, "cannot reach MongoDB at "+port.Address())
	require.ErrorContains(t, err, "connection refused")
	assert.NotContains(t, err.Error(), "QZ")
}

func TestOpenOutwaitsAnElection(t *testing.T) {
	t.Parallel()
	db, err := localserver.Start(t.Context(), localserver.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, db.Close()) }()
	stepDown := bson.D{{Key: "replSetStepDown", Value: firstAnswer.Seconds() + 1}, {Key: "secondaryCatchUpPeriodSecs", Value: 0}, {Key: "force", Value: true}}
	require.NoError(t, db.Client.Database("admin").RunCommand(t.Context(), stepDown).Err())

	require.NoError(t, open(t, db.URL()))
}

func TestServerTooOld(t *testing.T) {
	t.Parallel()
	const mongoDB42 = 8
	require.ErrorContains(t, open(t, serveWire(t, mongoDB42, nil)), "the server is too old: upgrade it to MongoDB 4.4 or later")
}

func TestDNSIsLeftToOpen(t *testing.T) {
	lookups, system := 0, *dns.DefaultResolver
	t.Cleanup(func() { *dns.DefaultResolver = system })
	dns.DefaultResolver.LookupTXT = func(string) ([]string, error) { return nil, nil }
	dns.DefaultResolver.LookupSRV = func(_, _, _ string) (string, []*net.SRV, error) {
		lookups++
		return "", nil, errors.New("no such host")
	}

	c := mustParse(t, "mongodb+srv://u:QZ@db.example.test/?srvMaxHosts=2&srvServiceName=custom")
	require.Zero(t, lookups)
	_, err := c.Open(t.Context())
	require.ErrorContains(t, err, "cannot find db.example.test: the lookup of its SRV and TXT records failed")
	assert.NotContains(t, err.Error(), "QZ")
	assert.Equal(t, 1, lookups)
}
