package audit

import (
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// maxPadding is how far past its end MongoDB lets an array be written.
const maxPadding = 1_500_000

// tree is a value under edit. A container is taken apart only once an edit goes
// into it, so that an edit costs little however large the value is.
type tree struct {
	name     string // in the parent, if that is a document
	value    bson.RawValue
	opened   bool // children hold the content, and value only the type
	children []tree
	// partial says that the value is known only as far as edits have told it.
	partial bool
}

func (t *tree) apply(e edit) {
	if len(e.path) == 0 {
		t.truncate(e.length)
		return
	}
	t.open()
	name := e.path[0]
	e.path = e.path[1:]
	switch {
	case len(e.path) > 0 || e.truncate:
		if child := t.child(name); child != nil {
			child.apply(e)
		}
	case e.value.IsZero():
		t.children = slices.DeleteFunc(t.children, func(c tree) bool { return c.name == name })
	default:
		if child := t.child(name); child != nil {
			*child = tree{name: child.name, value: e.value}
		}
	}
}

// open takes the value apart. An edit inside anything but a container shows
// that an earlier change is not on record; it starts a partial document.
func (t *tree) open() {
	if t.opened {
		return
	}
	if !isContainer(t.value) {
		t.value, t.partial = documentValue(nil), true
	}
	for _, e := range elements(t.value) {
		t.children = append(t.children, tree{name: e.Key(), value: e.Value()})
	}
	t.opened = true
}

// child finds or adds a child. It is nil for a name that an array cannot have.
func (t *tree) child(name string) *tree {
	if t.value.Type == bson.TypeArray {
		index, ok := arrayIndex(name)
		if !ok || index > len(t.children)+maxPadding {
			t.partial = true
			return nil
		}
		for len(t.children) <= index {
			t.children = append(t.children, tree{value: bson.RawValue{Type: bson.TypeNull}})
		}
		return &t.children[index]
	}
	i := t.index(name)
	if i < 0 {
		i, t.children = len(t.children), append(t.children, tree{name: name})
	}
	return &t.children[i]
}

func (t *tree) truncate(length int) {
	if length == 0 {
		*t = tree{name: t.name, value: bson.RawValue{Type: bson.TypeArray}, opened: true}
		return
	}
	t.open()
	if t.value.Type == bson.TypeArray {
		t.children = t.children[:min(length, len(t.children))]
		return
	}
	t.children = slices.DeleteFunc(t.children, func(c tree) bool {
		index, _ := arrayIndex(c.name)
		return index >= length
	})
}

// holds reports whether the value at a path is known to be the given one.
func (t *tree) holds(path []string, value bson.RawValue) bool {
	if len(path) == 0 || !t.opened {
		current, partial := t.current()
		return !partial && same(descend(current, path), value)
	}
	if i := t.index(path[0]); i >= 0 {
		return t.children[i].holds(path[1:], value)
	}
	return !t.partial && value.IsZero()
}

// index is the place of a child, or -1.
func (t *tree) index(name string) int {
	if t.value.Type != bson.TypeArray {
		return slices.IndexFunc(t.children, func(c tree) bool { return c.name == name })
	}
	if index, ok := arrayIndex(name); ok && index < len(t.children) {
		return index
	}
	return -1
}

// current is the value as edited, and whether any of it is partial.
func (t *tree) current() (bson.RawValue, bool) {
	if !t.opened {
		return t.value, t.partial
	}
	start, doc := bsoncore.AppendDocumentStart(nil)
	partial := t.partial
	for i := range t.children {
		name := t.children[i].name
		if t.value.Type == bson.TypeArray {
			name = strconv.Itoa(i)
		}
		value, partialChild := t.children[i].current()
		doc = append(bsoncore.AppendHeader(doc, bsoncore.Type(value.Type), name), value.Value...)
		partial = partial || partialChild
	}
	doc, _ = bsoncore.AppendDocumentEnd(doc, start) // fails only on a start outside doc
	return bson.RawValue{Type: t.value.Type, Value: doc}, partial
}
