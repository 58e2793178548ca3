package connection

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Own is the collections that the components of a process write to.
// No pattern captures them, since each captured write would cause the
// next. Their namesakes on another deployment are captured like any other.
// It is safe for concurrent use.
type Own struct {
	mu sync.Mutex
	// writers is keyed by the name of their database.
	writers map[string][]*Writer
	// readers is keyed by Hosts.
	readers map[string]Deployment
}

// Writer is a component that writes to some collections.
type Writer struct {
	Server      Config
	Collections []string
	// deployment is known before the first write. URLs cannot tell whether they
	// lead to one deployment, because a server goes by many names.
	deployment atomic.Pointer[Deployment]
	// apart holds the Hosts of the readers that are proved to be elsewhere.
	apart sync.Map
}

type ownKey struct{}

// OwnOf returns the value that all the components of a process share.
func OwnOf(res *service.Resources) *Own {
	own, _ := res.GetOrSetGeneric(ownKey{}, &Own{writers: map[string][]*Writer{}, readers: map[string]Deployment{}})
	return own.(*Own)
}

// OwnDatabase is the part of an Own that lies in the databases of one name.
type OwnDatabase struct {
	own  *Own
	name string
}

// OwnIn returns a part of OwnOf.
func OwnIn(res *service.Resources, database string) OwnDatabase {
	return OwnDatabase{OwnOf(res), database}
}

// Add records writers.
func (d OwnDatabase) Add(writers ...*Writer) {
	d.own.mu.Lock()
	defer d.own.mu.Unlock()
	d.own.writers[d.name] = append(d.own.writers[d.name], writers...)
}

// Include adds the writers that another has.
func (o *Own) Include(other *Own) {
	for database, writers := range other.all() {
		OwnDatabase{o, database}.Add(writers...)
	}
}

func (o *Own) all() map[string][]*Writer {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.writers)
}

// Has reports whether reader would see this process's writes to a collection.
func (o *Own) Has(reader Config, ns cdc.Namespace) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.writers[ns.Database], func(w *Writer) bool {
		if !slices.Contains(w.Collections, ns.Collection) || w.isApart(reader) {
			return false
		}
		written := w.deployment.Load()
		return w.Server.Hosts() == reader.Hosts() || written != nil && written.mayBe(o.readers[reader.Hosts()])
	})
}

// Locate records a reader's deployment, and compares it with that of each writer
// of a matching collection: the reader is about to decide what it copies.
func (o *Own) Locate(ctx context.Context, reader Config, client *mongo.Client, read Deployment, matches func(cdc.Namespace) bool) error {
	o.mu.Lock()
	o.readers[reader.Hosts()] = read
	o.mu.Unlock()
	for database, writers := range o.all() {
		for _, w := range writers {
			i := slices.IndexFunc(w.Collections, func(name string) bool { return matches(cdc.Namespace{Database: database, Collection: name}) })
			if i < 0 || w.Server.Hosts() == reader.Hosts() || w.isApart(reader) {
				continue
			}
			if err := w.compare(ctx, reader, client.Database(database)); err != nil {
				return fmt.Errorf("a pattern matches %q, and it is not known whether this process writes to that collection or to a namesake: %w", w.Collections[i], err)
			}
		}
	}
	return nil
}

// compare learns the writer's deployment, and whether the collections of its
// names in the reader's db are others. Their UUIDs show that even where the two
// deployments describe themselves alike.
func (w *Writer) compare(ctx context.Context, reader Config, db *mongo.Database) error {
	// The reader goes first, so that a collection created meanwhile proves nothing.
	read, err := collectionUUIDs(ctx, db, w.Collections)
	if err != nil || len(read) == 0 && w.deployment.Load() != nil {
		return err
	}
	client, err := w.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	written, err := collectionUUIDs(ctx, client.Database(db.Name()), w.Collections)
	if err == nil && len(read) > 0 && !overlap(read, written) {
		w.apart.Store(reader.Hosts(), true)
	}
	return err
}

func (w *Writer) isApart(reader Config) bool {
	_, apart := w.apart.Load(reader.Hosts())
	return apart
}

// Open is Server.Open, and learns which deployment is written to.
func (w *Writer) Open(ctx context.Context) (*mongo.Client, error) {
	client, err := w.Server.Open(ctx)
	if err != nil {
		return nil, err
	}
	deployment, err := w.Server.Describe(ctx, client)
	if err != nil {
		_ = client.Disconnect(ctx)
		return nil, err
	}
	w.deployment.Store(&deployment)
	return client, nil
}
