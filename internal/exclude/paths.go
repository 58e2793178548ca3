// Package exclude removes the fields of exclude_fields from documents and
// update descriptions, while they are still BSON.
//
// One rule serves both, so that they never disagree. A location is a list of
// components: array indexes, and field names split at their dots. A path covers
// a location when it is a prefix of it, leaving out any numeric components after
// the first. The rule does not tell an index from a field named "0", because an
// update description often cannot, and because setting "cards.0.pan" where there
// is no array yet stores just such a field.
//
// A "*" in a path stands for any one component, or for several that lie within
// one name: "tokens.*.key" covers {"tokens": {"a@example.com": {"key": 1}}}.
package exclude

import (
	"bytes"
	"slices"
)

// Paths is a compiled list of excluded paths. A nil *Paths excludes nothing.
// It is safe for concurrent use.
type Paths struct {
	root  *node
	paths []path
}

// node is one component in a tree of the paths.
type node struct {
	children map[string]*node
	wildcard *node   // the child "*"
	last     bool    // a path ends here
	path     string  // the path that ends here, or else one that passes through
	alone    []*node // just this node, so that most steps allocate nothing
}

func newNode(path string) *node {
	n := &node{children: map[string]*node{}, path: path}
	n.alone = []*node{n}
	return n
}

// child returns the node below n, which it adds for path if there is none.
func (n *node) child(c component, path string) *node {
	if c.wildcard {
		if n.wildcard == nil {
			n.wildcard = newNode(path)
		}
		return n.wildcard
	}
	if n.children[c.name] == nil {
		n.children[c.name] = newNode(path)
	}
	return n.children[c.name]
}

// Compile checks and compiles dotted paths. It returns nil for no paths.
func Compile(texts []string) (*Paths, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	paths := make([]path, len(texts))
	for i, text := range texts {
		var err error
		if paths[i], err = parsePath(text); err != nil {
			return nil, err
		}
	}
	return build(paths), nil
}

func build(paths []path) *Paths {
	root := newNode("")
	for _, p := range paths {
		at := root
		for _, c := range p.components {
			at = at.child(c, p.text)
		}
		at.last, at.path = true, p.text
	}
	return &Paths{root: root, paths: paths}
}

// Union returns the paths of both.
func (p *Paths) Union(other *Paths) *Paths {
	switch {
	case p == nil:
		return other
	case other == nil || other == p:
		return p
	}
	return build(slices.Concat(p.paths, other.paths))
}

// Overlap returns an excluded path at, above or below a dotted key field.
func (p *Paths) Overlap(keyPath string) (path string, ok bool) {
	at := p.Root().nestedFields([]byte(keyPath))
	if len(at.nodes) == 0 {
		return "", false
	}
	return at.nodes[0].path, true
}

// Location is a place in a document, as the paths see it.
type Location struct {
	// nodes are the paths matched so far. Where a path has ended, that one is alone.
	nodes []*node
	// nested is false at the top of a document, which is never an array.
	nested bool
}

// Root returns the location of a whole document.
func (p *Paths) Root() Location {
	if p == nil {
		return Location{}
	}
	return Location{nodes: p.root.alone}
}

// Excluded reports whether l is at or below an excluded path.
func (l Location) Excluded() bool {
	return len(l.nodes) == 1 && l.nodes[0].last
}

// Field returns the location of a field or an array index below l. The name may hold dots.
func (l Location) Field(name []byte) Location {
	// spanning are the wildcards that began earlier in this name, and may end at any later component.
	var spanning []*node
	for more := true; more && len(l.nodes) > 0 && !l.Excluded(); {
		var component []byte
		component, name, more = bytes.Cut(name, []byte{'.'})
		next := l.step(component)
		for _, n := range spanning {
			next = with(next, n)
		}
		if more {
			for _, n := range l.nodes {
				spanning = with(spanning, n.wildcard)
			}
		}
		l = Location{nodes: next, nested: true}
	}
	return l
}

// nestedFields returns the location of a dotted path in which no name holds a dot.
func (l Location) nestedFields(path []byte) Location {
	for name := range bytes.SplitSeq(path, []byte{'.'}) {
		l = l.Field(name)
	}
	return l
}

// EveryField returns the location that holds for all the fields below l, whatever their names.
func (l Location) EveryField() Location { return l.wildcards(nil) }

// EveryElement returns the location that holds for all the elements of an array at l.
func (l Location) EveryElement() Location { return l.wildcards(l.nodes) }

func (l Location) wildcards(next []*node) Location {
	if l.Excluded() {
		return l
	}
	for _, n := range l.nodes {
		next = with(next, n.wildcard)
	}
	return Location{nodes: next, nested: true}
}

func (l Location) step(component []byte) []*node {
	var next []*node
	if l.nested && numeric(component) {
		next = l.nodes
	}
	for _, n := range l.nodes {
		if child := n.children[string(component)]; child != nil {
			next = with(next, child)
		}
		if n.wildcard != nil {
			next = with(next, n.wildcard)
		}
	}
	return next
}

// with adds n, which may be nil, to a set in which a path that has ended is
// alone. It never writes to nodes.
func with(nodes []*node, n *node) []*node {
	switch {
	case n == nil || len(nodes) == 1 && nodes[0].last || slices.Contains(nodes, n):
		return nodes
	case n.last || len(nodes) == 0:
		return n.alone
	}
	return append(slices.Clip(nodes), n)
}

func numeric(component []byte) bool {
	return len(component) > 0 && !slices.ContainsFunc(component, func(c byte) bool { return c < '0' || c > '9' })
}
