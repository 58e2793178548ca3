package checkpoint

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const (
	// inlineBytes is how much of the main entry the collections may take.
	inlineBytes = 64 << 10
	// partBytes is the size at which parts are cut. One is cut again at twice that.
	partBytes = 16 << 10
)

// layout assigns each collection to the main entry or, once there are many, to a
// part. Only a part that has changed is written, so the cost of a first copy is
// linear in the number of collections. Jobs run in the order in which parts are
// filled, by name, so a turn changes few parts.
type layout struct {
	// inline is empty while any part is in use.
	inline *part
	parts  []*part
	// newest takes the collections that are added.
	newest *part
	home   map[cdc.Namespace]*part
	// schemas may be ahead of the collections, which is safe: they only widen.
	schemas map[cdc.Namespace][]byte
}

type part struct {
	records records
	changed bool
	// listed is the version that the main entry names, and written the one that
	// the next will name.
	listed, written partVersion
	// stored is set while the cache may hold one of the part's keys.
	stored bool
}

func newLayout() layout {
	inline := &part{records: records{}}
	return layout{inline: inline, newest: inline, home: map[cdc.Namespace]*part{}, schemas: map[cdc.Namespace][]byte{}}
}

func (l *layout) apply(u Update) {
	for ns, schema := range u.Schemas {
		l.schemas[ns] = schema
		if schema == nil {
			delete(l.schemas, ns)
		}
		if p := l.home[ns]; p != nil {
			l.put(p, ns, p.records[ns].Collection)
		}
	}
	for ns, c := range u.Collections {
		switch p := l.home[ns]; {
		case c != nil && p != nil:
			l.put(p, ns, *c)
		case c != nil:
			l.put(l.newest, ns, *c)
		case p != nil:
			delete(p.records, ns)
			delete(l.home, ns)
			p.changed = true
		}
	}
	if len(l.home) == 0 {
		l.newest = l.inline
	}
	l.cut(l.inline, inlineBytes)
	l.inline.changed = false
	for _, p := range l.parts {
		l.cut(p, 2*partBytes)
	}
}

func (l *layout) put(p *part, ns cdc.Namespace, c Collection) {
	p.records[ns], p.changed, l.home[ns] = record{Collection: c, Schema: l.schemas[ns]}, true, p
}

// cut spreads the records of p over empty parts, if it has grown past limit.
func (l *layout) cut(p *part, limit int) {
	if !p.changed || len(p.records.encode()) <= limit || len(p.records) == 1 && p != l.inline {
		return
	}
	all, size := p.records, partBytes
	p.records = records{}
	for _, ns := range slices.SortedFunc(maps.Keys(all), cdc.Namespace.Compare) {
		more := len(records{ns: all[ns]}.encode())
		if size+more > partBytes {
			l.newest, size = l.emptyPart(), 0
		}
		l.put(l.newest, ns, all[ns].Collection)
		size += more
	}
}

func (l *layout) emptyPart() *part {
	if i := slices.IndexFunc(l.parts, func(p *part) bool { return len(p.records) == 0 }); i >= 0 {
		return l.parts[i]
	}
	l.parts = append(l.parts, &part{records: records{}})
	return l.parts[len(l.parts)-1]
}

// commit returns the list for the next main entry, once every part is written.
func (l *layout) commit(key string) partList {
	list := partList{Key: key}
	for i, p := range l.parts {
		p.listed = p.written
		if p.listed != noVersion {
			list.Versions = append(list.Versions, make([]partVersion, i-len(list.Versions))...)
			list.Versions = append(list.Versions, p.listed)
		}
	}
	if len(list.Versions) == 0 {
		return partList{}
	}
	return list
}

func (r records) encode() []byte {
	stored, _ := json.Marshal(r) // it holds nothing that JSON cannot
	return stored
}
