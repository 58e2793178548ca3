package sim_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const database = "db"

func namespace(name string) cdc.Namespace { return cdc.Namespace{Database: database, Collection: name} }

// source is the model of a deployment. It keeps every state that it has been in,
// so that a read can be served by a member that lags.
type source struct {
	w *world
	// history has an entry for each one of the oplog, which now begins at oldest.
	history []version
	oldest  int
	tables  int
	// undone lists the spans of time that a restore has taken out of history.
	undone [][2]cdc.Time
	// sameTime is set within a transaction.
	sameTime bool
}

type version struct {
	time   cdc.Time
	tables map[string]*table
	event  event
}

// table is a collection at one moment. It never changes.
type table struct {
	uuid    cdc.UUID
	private privacy
	// sharded says that its key has the zone. Otherwise every zone is 0.
	sharded bool
	docs    []document // in the order of compare
}

// privacy is the value of privateField in a table's documents, which must not be sent under any name.
type privacy string

const (
	public privacy = ""
	// listedPrivate is for a table that has privateName at the first start.
	listedPrivate privacy = "listed"
	// laterPrivate is for one that gets it afterwards, which a gap can hide.
	laterPrivate privacy = "later"
)

type document struct {
	id, zone, value int
	changedAt       int64
}

func (d document) compare(other document) int {
	return cmp.Or(d.id-other.id, d.zone-other.zone)
}

// event is zero for a no-op.
type event struct {
	operation cdc.Operation
	name, to  string
	table     *table
	displaced cdc.UUID
	// doc is as the event left it, and zone its shard key before the event.
	doc  document
	zone int
}

func newSource(w *world) *source {
	s := &source{w: w, history: []version{{time: cdc.Time{T: uint32(w.now.Unix()), I: 1}, tables: map[string]*table{}}}}
	var noop func()
	noop = func() {
		s.append(event{}, s.latest().tables)
		w.after(10*time.Second, noop)
	}
	w.after(10*time.Second, noop)
	return s
}

func (s *source) latest() *version { return &s.history[len(s.history)-1] }

func (s *source) append(e event, tables map[string]*table) {
	at := s.latest().time
	if seconds := uint32(s.w.now.Unix()); !s.sameTime && seconds > at.T {
		at = cdc.Time{T: seconds, I: 1}
	} else if !s.sameTime {
		at.I++
	}
	s.history = append(s.history, version{time: at, tables: tables, event: e})
	if s.w.process != nil {
		s.w.process.oplogGrew()
	}
}

// token is the position of the i-th entry.
func (s *source) token(i int) cdc.Position {
	at := s.history[i].time
	return cdc.Position(fmt.Sprintf("82%08X%08X01%06X", at.T, at.I, i))
}

// copiesAgain reports whether a stream from a position meets, at the time a copy
// began, an event that has its name copied anew: a rename to it, or a change of an
// earlier collection. A copy that begins then looks like one that began just before it.
// So does one of a collection that has been renamed away and back meanwhile.
func (s *source) copiesAgain(of *cdc.Origin, from cdc.Position) bool {
	name := of.Collection.Collection
	for i, v := range s.history {
		replaces := v.event.to == name || v.event.name == name && v.event.table.uuid != of.Collection.UUID
		returns := v.event.to == name && v.event.table.uuid == of.Collection.UUID && v.time.After(of.Started) && !v.time.After(of.Collection.SeenAt)
		if (v.time == of.Started && replaces || returns) && s.token(i) > from {
			return true
		}
	}
	return false
}

// insertsAgain reports whether a stream from a position has the insert of a document
// that a copy has read. An earlier copy that looks the same may have passed its place.
func (s *source) insertsAgain(of *cdc.Origin, id int, from cdc.Position) bool {
	return slices.ContainsFunc(s.history[s.following(from):], func(v version) bool {
		return v.event.operation == cdc.Insert && v.event.name == of.Collection.Collection && v.event.doc.id == id && !v.time.After(of.Collection.SeenAt)
	})
}

// current is where a stream begins now: a tick past the cluster's time.
func (s *source) current() cdc.Position {
	at := s.latest().time
	return cdc.Position(fmt.Sprintf("82%08X%08X00", at.T, at.I+1))
}

// following returns the index of the first entry after a position.
func (s *source) following(p cdc.Position) int {
	return sort.Search(len(s.history), func(i int) bool { return s.token(i) > p })
}

// readAt returns a state that is no older than a time, and perhaps no newer.
func (s *source) readAt(after cdc.Time) *version {
	s.w.require(!after.After(s.latest().time), "a read names %v, which the cluster has not reached", after)
	i := len(s.history) - 1
	if s.w.fault("lagging member", 4) {
		first := sort.Search(len(s.history), func(i int) bool { return !s.history[i].time.Before(after) })
		i = first + s.w.pick(len(s.history)-first)
	}
	for i+1 < len(s.history) && s.history[i+1].time == s.history[i].time {
		i++
	}
	return &s.history[i]
}

// rollOplog loses every entry so far.
func (s *source) rollOplog() {
	s.append(event{}, s.latest().tables)
	s.oldest = len(s.history) - 1
}

// privacyOf is asked for a table that has just been created.
func (s *source) privacyOf(name string) privacy {
	switch {
	case name != privateName || !s.w.setup.excludes:
		return public
	case s.tables == 1:
		return listedPrivate
	case s.w.checks.relied != cdc.NoPosition:
		return laterPrivate
	default:
		return public
	}
}

// write makes a change of a document, if it applies. to is its new zone.
func (s *source) write(operation cdc.Operation, name string, d document, to int) {
	old := s.latest().tables[name]
	if old == nil {
		old = &table{uuid: s.newUUID(), sharded: s.w.setup.sharded}
		old.private = s.privacyOf(name)
	}
	if !old.sharded {
		d.zone, to = 0, 0
	}
	zone := d.zone
	at, exists := slices.BinarySearchFunc(old.docs, d, document.compare)
	if exists == (operation == cdc.Insert) {
		return
	}
	next := &table{uuid: old.uuid, private: old.private, sharded: old.sharded, docs: slices.Clone(old.docs)}
	if exists {
		next.docs = slices.Delete(next.docs, at, at+1)
	}
	d.zone, d.changedAt = to, s.w.now.Unix()
	if operation != cdc.Delete {
		at, taken := slices.BinarySearchFunc(next.docs, d, document.compare)
		if taken {
			return
		}
		next.docs = slices.Insert(next.docs, at, d)
	}
	tables := maps.Clone(s.latest().tables)
	if tables[name] == nil {
		tables[name] = old
		s.append(event{operation: cdc.Create, name: name, table: old}, maps.Clone(tables))
	}
	tables[name] = next
	s.append(event{operation: operation, name: name, table: next, doc: d, zone: zone}, tables)
}

func (s *source) newUUID() cdc.UUID {
	s.tables++
	return cdc.UUID(fmt.Sprint("u", s.tables))
}

// rekey shards a collection, or unshards it, which gives it a new UUID.
func (s *source) rekey(name string) {
	tables := maps.Clone(s.latest().tables)
	old := tables[name]
	if old == nil || old.private != public || slices.ContainsFunc(old.docs, func(d document) bool { return d.zone != 0 }) {
		return
	}
	tables[name] = &table{uuid: old.uuid, sharded: !old.sharded, docs: old.docs}
	if old.sharded {
		tables[name].uuid = s.newUUID()
	}
	s.append(event{operation: cdc.Rekey, name: name, table: old}, tables)
}

// restore takes the deployment back to an entry that lies before a position.
func (s *source) restore(before cdc.Position) bool {
	last := sort.Search(len(s.history), func(i int) bool { return !s.history[i].time.Before(before.Timestamp()) }) - 1
	i := last - s.w.pick(20)
	if i < s.oldest || i+1 < len(s.history) && s.history[i+1].time == s.history[i].time {
		return false
	}
	end := s.latest().time
	s.history = append(s.history[:i+1:i+1], version{time: cdc.Time{T: end.T, I: end.I + 2}, tables: s.history[i].tables})
	s.undone = append(s.undone, [2]cdc.Time{s.history[i].time, s.latest().time})
	return true
}

func (s *source) wasUndone(p cdc.Position) bool { return s.lacks(p.Timestamp()) }

// lacks reports whether a restore has taken a time out of history.
func (s *source) lacks(at cdc.Time) bool {
	return slices.ContainsFunc(s.undone, func(span [2]cdc.Time) bool { return at.After(span[0]) && at.Before(span[1]) })
}

// rename replaces the target, if there is one. Without a target it is a drop.
func (s *source) rename(name, to string) {
	tables := maps.Clone(s.latest().tables)
	t := tables[name]
	if t == nil || name == to {
		return
	}
	delete(tables, name)
	e := event{operation: cdc.Drop, name: name, table: t}
	if to != "" {
		e.displaced = orEmpty(tables[to]).uuid
		tables[to], e.operation, e.to = t, cdc.Rename, to
	}
	s.append(e, tables)
}

func (s *source) describe(name string) *cdc.Collection {
	coll := &cdc.Collection{Namespace: namespace(name), SeenAt: s.latest().time}
	t := orEmpty(s.latest().tables[name])
	coll.UUID = t.uuid
	if t.sharded {
		coll.ShardKey = []string{"zone"}
	}
	return coll
}

// bson returns a document as the server has it.
func (s *source) bson(d document, private privacy) cdc.Document {
	b := bsoncore.NewDocumentBuilder().AppendInt32("_id", int32(d.id))
	if s.w.setup.sharded {
		b.AppendInt32("zone", int32(d.zone))
	}
	b.AppendInt32("v", int32(d.value))
	if private != public {
		b.AppendString(privateField, string(private))
	}
	return cdc.Document(b.Build())
}

func (s *source) key(d document, sharded bool) cdc.Document {
	b := bsoncore.NewDocumentBuilder()
	if sharded {
		b.AppendInt32("zone", int32(d.zone))
	}
	return cdc.Document(b.AppendInt32("_id", int32(d.id)).Build())
}

// matches reports whether a document passes the filter, if one is set.
func (s *source) matches(d document) bool { return !s.w.setup.filtered || d.value != 3 }

func bound(id int) cdc.Bound {
	return cdc.Bound(bsoncore.NewDocumentBuilder().AppendInt32("_id", int32(id)).Build())
}

func idOf(doc []byte) int { return int(cdc.ID(doc).Int32()) }

func covers(r cdc.Range, id int) bool {
	return !r.Finished && (r.From == nil || id > idOf(r.From) || id == idOf(r.From) && !r.Past) && (r.To == nil || id < idOf(r.To))
}
