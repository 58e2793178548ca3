package connection

import (
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// ownKey finds a database's ownCollections among the values that the
// components of a process share.
type ownKey struct{ database string }

type ownCollections struct {
	mu    sync.Mutex
	names []string
}

func ownIn(res *service.Resources, database string) *ownCollections {
	own, _ := res.GetOrSetGeneric(ownKey{database}, &ownCollections{})
	return own.(*ownCollections)
}

// MarkOwn records that a component of this process writes to a collection, so
// that no pattern captures it: each captured write would cause the next.
func MarkOwn(res *service.Resources, database, collection string) {
	own := ownIn(res, database)
	own.mu.Lock()
	defer own.mu.Unlock()
	if !slices.Contains(own.names, collection) {
		own.names = append(own.names, collection)
	}
}

// Own lists the collections of a database that MarkOwn has recorded.
func Own(res *service.Resources, database string) []string {
	own := ownIn(res, database)
	own.mu.Lock()
	defer own.mu.Unlock()
	return slices.Clone(own.names)
}
