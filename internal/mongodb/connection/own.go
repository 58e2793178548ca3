package connection

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Own is the collections of one database name that the components of a process
// write to. No pattern captures them, since each captured write would cause the
// next. Their namesakes on another deployment are captured like any other.
// It is safe for concurrent use.
type Own struct {
	mu      sync.Mutex
	writers []*Writer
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

type ownKey struct{ database string }

// OwnIn returns the value that all the components of a process share.
func OwnIn(res *service.Resources, database string) *Own {
	own, _ := res.GetOrSetGeneric(ownKey{database}, &Own{readers: map[string]Deployment{}})
	return own.(*Own)
}

// Add records writers.
func (o *Own) Add(writers ...*Writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writers = append(o.writers, writers...)
}

// Writers lists those that have been added.
func (o *Own) Writers() []*Writer {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.writers)
}

// Has reports whether reader would see this process's writes to a collection.
func (o *Own) Has(reader Config, collection string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.writers, func(w *Writer) bool {
		if !slices.Contains(w.Collections, collection) || w.isApart(reader) {
			return false
		}
		written := w.deployment.Load()
		return w.Server.Hosts() == reader.Hosts() || written != nil && written.mayBe(o.readers[reader.Hosts()])
	})
}

// Locate records a reader's deployment, and compares it with that of each writer
// of a matching collection: the reader is about to decide what it copies.
func (o *Own) Locate(ctx context.Context, reader Config, db *mongo.Database, read Deployment, matches func(collection string) bool) error {
	o.mu.Lock()
	o.readers[reader.Hosts()] = read
	o.mu.Unlock()
	for _, w := range o.Writers() {
		i := slices.IndexFunc(w.Collections, matches)
		if i < 0 || w.Server.Hosts() == reader.Hosts() || w.isApart(reader) {
			continue
		}
		if err := w.compare(ctx, reader, db); err != nil {
			return fmt.Errorf("collection_patterns matches %q, and it is not known whether this process writes to that collection or to a namesake: %w", w.Collections[i], err)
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
