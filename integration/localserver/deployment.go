package localserver

import (
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Deployment is a running MongoDB: a standalone server, a replica set or a
// sharded cluster.
type Deployment struct {
	// Client is connected to URL, as root where there are logins.
	Client *mongo.Client
	// Version is the server's major, minor and patch number.
	Version [3]int
	// Members are the mongods that hold data: the members of the replica set,
	// or the one member of each shard, in the order of ShardNames.
	Members []*Member
	// Router is the mongos of a sharded cluster, and otherwise nil.
	Router *Member

	options  Options
	security *security // nil unless options.Secure
	all      []*Member // every process, for Close
}

// Member is one mongod or mongos of a deployment.
type Member struct {
	*Server
	// Client is connected directly to this server, and stays usable across restarts.
	Client *mongo.Client
}

// ShardNames returns the names of the shards of TwoShards.
func ShardNames() []string { return []string{"shard0", "shard1"} }

const replicaSetName = "rs0"

// Entrances returns the servers that clients talk to: the router if there is
// one, and otherwise the members.
func (d *Deployment) Entrances() []*Member {
	if d.Router != nil {
		return []*Member{d.Router}
	}
	return d.Members
}

// URL returns the connection string, with root's login where there are logins.
// It always has a query, so more options can follow as "&name=value".
func (d *Deployment) URL() string { return d.URLAs(d.root()) }

// URLAs is URL with the login of another user of the admin database, or with
// none if user is nil.
func (d *Deployment) URLAs(user *url.Userinfo) string {
	query := url.Values{"replicaSet": {replicaSetName}}
	if d.options.Topology == Standalone || d.options.Topology == TwoShards {
		query = url.Values{"directConnection": {"false"}}
	}
	return d.url(d.Entrances(), user, query)
}

func (d *Deployment) url(members []*Member, user *url.Userinfo, query url.Values) string {
	if d.security != nil {
		query.Set("tls", "true")
		query.Set("tlsCAFile", d.security.caFile())
	}
	u := url.URL{Scheme: "mongodb", User: user, Host: addresses(members), Path: "/", RawQuery: query.Encode()}
	return u.String()
}

func (d *Deployment) root() *url.Userinfo {
	if d.security == nil {
		return nil
	}
	return url.UserPassword(rootUser, d.security.password)
}

// AtLeast reports whether the server's version is major.minor or later.
func (d *Deployment) AtLeast(major, minor int) bool {
	return slices.Compare(d.Version[:], []int{major, minor, 0}) >= 0
}

// Close kills every server and removes its data.
func (d *Deployment) Close() error {
	// With a context that has ended, a client closes without saying goodbye
	// to servers that may be down.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	var errs []error
	if d.Client != nil {
		errs = append(errs, d.Client.Disconnect(ended))
	}
	for _, m := range d.all {
		if m.Client != nil {
			errs = append(errs, m.Client.Disconnect(ended))
		}
		errs = append(errs, m.Close())
	}
	if d.security != nil {
		errs = append(errs, os.RemoveAll(d.security.dir))
	}
	return errors.Join(errs...)
}

func addresses(members []*Member) string {
	list := make([]string, len(members))
	for i, m := range members {
		list[i] = m.Address()
	}
	return strings.Join(list, ",")
}

// admin runs the command {name: value, fields...} on the admin database.
func admin(ctx context.Context, client *mongo.Client, name string, value any, fields ...bson.E) *mongo.SingleResult {
	return client.Database("admin").RunCommand(ctx, append(bson.D{{Key: name, Value: value}}, fields...))
}
