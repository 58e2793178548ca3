package localserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"
)

// Start starts a deployment and waits until it takes writes. ctx bounds only
// the start. The caller closes the deployment.
func Start(ctx context.Context, opts Options) (*Deployment, error) {
	d := &Deployment{options: opts}
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Deployment) start(ctx context.Context) error {
	if d.options.Secure {
		dir, err := os.MkdirTemp("", "mongocdc-secrets-")
		if err != nil {
			return err
		}
		d.security = &security{dir: dir, password: rand.Text()}
		if err := d.security.writeFiles(); err != nil {
			return fmt.Errorf("making a certificate: %w", err)
		}
	}
	sets, err := d.layOut(ctx)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	group, groupCtx := errgroup.WithContext(ctx)
	for _, set := range sets {
		group.Go(func() error { return d.startSet(groupCtx, set) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if d.Router != nil {
		if err := d.startRouter(ctx, sets[0].members[0]); err != nil {
			return err
		}
	}

	if d.Client, err = mongo.Connect(options.Client().ApplyURI(d.URL())); err != nil {
		return err
	}
	var build struct {
		Version []int `bson:"versionArray"`
	}
	if err := admin(ctx, d.Client, "buildInfo", 1).Decode(&build); err != nil {
		return fmt.Errorf("reading the server's version: %w", err)
	}
	copy(d.Version[:], build.Version)
	return nil
}

// layOut gives every server of the topology its port, folder and arguments.
func (d *Deployment) layOut(ctx context.Context) ([]*replicaSet, error) {
	const configName = "config"
	var sets []*replicaSet
	switch d.options.Topology {
	case Standalone:
		sets = []*replicaSet{{size: 1}}
	case OneMember:
		sets = []*replicaSet{{name: replicaSetName, size: 1}}
	case ThreeMembers:
		sets = []*replicaSet{{name: replicaSetName, size: 3}}
	case TwoShards:
		sets = []*replicaSet{{name: configName, size: 1, role: "--configsvr"}}
		for _, name := range ShardNames() {
			sets = append(sets, &replicaSet{name: name, size: 1, role: "--shardsvr"})
		}
	}
	for _, set := range sets {
		for range set.size {
			m, err := d.newMember(ctx, "mongod", slices.Concat(d.options.mongodArgs(), set.args()))
			if err != nil {
				return nil, err
			}
			set.members = append(set.members, m)
		}
		if set.name != configName {
			d.Members = append(d.Members, set.members...)
		}
	}
	var err error
	if d.options.Topology == TwoShards {
		d.Router, err = d.newMember(ctx, "mongos", mongosArgs(configName+"/"+addresses(sets[0].members)))
	}
	return sets, err
}

func (d *Deployment) newMember(ctx context.Context, name string, args []string) (*Member, error) {
	path, err := mongoProgram(ctx, name)
	if err != nil {
		return nil, err
	}
	server, err := newServer(path)
	if err != nil {
		return nil, err
	}
	server.args = slices.Concat(server.args, commonArgs(), args)
	if d.security != nil {
		server.args = append(server.args, d.security.args()...)
	}
	m := &Member{Server: server}
	d.all = append(d.all, m)
	return m, nil
}

// connect gives m a direct client that logs in as user, in place of any it has.
func (d *Deployment) connect(ctx context.Context, m *Member, user *url.Userinfo) error {
	client, err := mongo.Connect(options.Client().ApplyURI(d.url([]*Member{m}, user, url.Values{"directConnection": {"true"}})))
	if err != nil {
		return err
	}
	if m.Client != nil {
		err = m.Client.Disconnect(ctx)
	}
	m.Client = client
	return err
}

func (d *Deployment) startRouter(ctx context.Context, configServer *Member) error {
	if err := d.Router.Start(ctx); err != nil {
		return err
	}
	if err := d.connect(ctx, d.Router, d.root()); err != nil {
		return err
	}
	for i, name := range ShardNames() {
		err := retry(ctx, "adding "+name, func() error {
			return admin(ctx, d.Router.Client, "addShard", name+"/"+d.Members[i].Address(), bson.E{Key: "name", Value: name}).Err()
		})
		if err != nil {
			return err
		}
	}
	// Resharding would otherwise take minutes. Older servers lack these, and refuse them.
	for _, wait := range []string{"reshardingMinimumOperationDurationMillis", "reshardingDelayBeforeRemainingOperationTimeQueryMillis"} {
		_ = admin(ctx, configServer.Client, "setParameter", 1, bson.E{Key: wait, Value: 0}).Err()
	}
	// A chunk then moves only when it is told to.
	return admin(ctx, d.Router.Client, "balancerStop", 1).Err()
}
