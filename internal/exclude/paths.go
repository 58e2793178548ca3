// Package exclude removes the fields of exclude_fields from documents and
// update descriptions, while they are still BSON.
//
// One rule serves both, so that they never disagree. A location is a list of
// components: array indexes, and field names split at their dots. A path covers
// a location when it is a prefix of it, leaving out any numeric components after
// the first. The rule does not tell an index from a field named "0", because an
// update description often cannot, and because setting "cards.0.pan" where there
// is no array yet stores just such a field.
package exclude

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Paths is a compiled list of excluded paths. A nil *Paths excludes nothing.
// It is safe for concurrent use.
type Paths struct {
	root *node
}

// node is one component in a tree of the paths.
type node struct {
	children map[string]*node
	last     bool    // a path ends here
	path     string  // the path that ends here, or else one that passes through
	alone    []*node // just this node, so that most steps allocate nothing
}

func newNode(path string) *node {
	n := &node{children: map[string]*node{}, path: path}
	n.alone = []*node{n}
	return n
}

// Compile checks and compiles dotted paths. It returns nil for no paths.
func Compile(paths []string) (*Paths, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	root := newNode("")
	for _, path := range paths {
		at := root
		for component := range strings.SplitSeq(path, ".") {
			if component == "" {
				return nil, fmt.Errorf("path %q has an empty field name: write names joined by single dots, such as cards.pan", path)
			}
			if at.children[component] == nil {
				at.children[component] = newNode(path)
			}
			at = at.children[component]
		}
		at.last, at.path = true, path
	}
	return &Paths{root: root}, nil
}

// Overlap returns an excluded path at, above or below a dotted key field.
func (p *Paths) Overlap(keyPath string) (path string, ok bool) {
	at := p.Root().Field([]byte(keyPath))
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

// Field returns the location of a field, an array index or a dotted path below l.
func (l Location) Field(name []byte) Location {
	for more := true; more && len(l.nodes) > 0 && !l.Excluded(); {
		var component []byte
		component, name, more = bytes.Cut(name, []byte{'.'})
		l = Location{nodes: l.step(component), nested: true}
	}
	return l
}

func (l Location) step(component []byte) []*node {
	var next []*node
	if l.nested && numeric(component) {
		next = l.nodes
	}
	for _, n := range l.nodes {
		switch child := n.children[string(component)]; {
		case child == nil:
		case child.last:
			return child.alone
		case len(next) == 0:
			next = child.alone
		case !slices.Contains(next, child):
			next = append(slices.Clip(next), child)
		}
	}
	return next
}

func numeric(component []byte) bool {
	return len(component) > 0 && !slices.ContainsFunc(component, func(c byte) bool { return c < '0' || c > '9' })
}
