// Package mongodest is the destination of the mongodb_replica output. It stores
// documents as they are, so it keeps no times, and relies on the input's order.
package mongodest

import (
	"context"
	"fmt"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
	"github.com/mongocdc/mongocdc/internal/replica"
)

// Kind describes the output.
func Kind() replica.Kind {
	return replica.Kind{
		Name: "mongodb_replica", Spec: spec, New: parse, ParentField: "database", NameField: "collection",
		Encodings: []string{"bson", "canonical"},
	}
}

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Keeps a MongoDB collection equal to each collection that `mongodb_cdc` captures.").
		Description("It takes the bodies of `json_marshal_mode: bson`, which arrive byte for byte, or of `canonical`. "+
			"It writes with majority concern, copies no indexes, and refuses to write into what its pipeline captures.").
		Fields(connection.Fields()...).
		Fields(
			service.NewInterpolatedStringField("database").
				Description("The database of a message's collection.").Default("${! @database }"),
			service.NewInterpolatedStringField("collection").
				Description("A message's collection.").Default("${! @collection }"),
		)
}

type destination struct {
	server    connection.Config
	resources *service.Resources
	sources   func() []*replica.Source
	displaced *service.MetricCounter

	mu     sync.Mutex
	client *mongo.Client // nil until Connect succeeds
	mongos bool
	// shared holds a bool for each sharedKey that has been asked about.
	shared sync.Map
}

// sharedKey asks whether a source sees a database of the destination.
type sharedKey struct{ hosts, database string }

func parse(conf *service.ParsedConfig) (replica.Destination, error) {
	server, err := connection.Parse(conf)
	if err != nil {
		return nil, err
	}
	res := conf.Resources()
	return &destination{
		server: server.OnPrimary(), resources: res, sources: replica.WatchSources(res),
		displaced: res.Metrics().NewCounter("mongodb_replica_displaced_total"),
	}, nil
}

func (d *destination) Connect(ctx context.Context) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.client == nil {
		if d.client, err = d.server.Open(ctx); err != nil {
			return err
		}
	}
	deployment, err := d.server.Describe(ctx, d.client)
	d.mongos = deployment.Mongos()
	return err
}

func (d *destination) Close(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.client == nil {
		return nil
	}
	return d.client.Disconnect(ctx)
}

func (*destination) StoredKey(key string) string { return key }

// collection writes with majority concern, since an ack must outlive an election.
func (d *destination) collection(table replica.Table) *mongo.Collection {
	return d.client.Database(table.Parent, options.Database().SetWriteConcern(writeconcern.Majority())).Collection(table.Name)
}

// checkNotCaptured refuses a table where each write would cause the next, or overwrite the source.
func (d *destination) checkNotCaptured(ctx context.Context, table replica.Table) error {
	for _, source := range d.sources() {
		if !source.Scope.Captures(cdc.Namespace{Database: table.Parent, Collection: table.Name}) {
			continue
		}
		key := sharedKey{source.Server.Hosts(), table.Parent}
		shared, known := d.shared.Load(key)
		if !known {
			sees, err := key.hosts == d.server.Hosts(), error(nil)
			if !sees {
				sees, err = source.Server.Sees(ctx, d.server, d.collection(table))
			}
			if err != nil {
				return fmt.Errorf("cannot tell whether %q is the source's collection or its namesake: %w", table, err)
			}
			shared = sees
			d.shared.Store(key, sees)
		}
		if shared == true {
			return fmt.Errorf("an input of this process captures %q, so mongodb_replica will not write to it: set its url, database or collection to another place", table)
		}
	}
	return nil
}
