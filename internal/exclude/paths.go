// Package exclude removes the fields that exclude_fields lists, and those that
// include_fields does not, from documents and update descriptions, while they
// are still BSON.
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
//
// An allow-list keeps what its paths cover, and the documents and arrays on the
// way there. Any other value on the way becomes null. Covering more would now
// reveal more, so its paths leave out only indexes, and not numeric names.
package exclude

import (
	"bytes"
	"slices"
)

// Paths says what is excluded. A nil *Paths excludes nothing. It is safe for
// concurrent use.
type Paths struct {
	denied []path
	// A field is kept only if each of the allow-lists keeps it.
	allowed [][]path
	// roots has the location of a whole document under each list: denied first, if it has paths.
	roots []Location
}

// node is one component in a tree of the paths.
type node struct {
	children map[string]*node
	wildcard *node     // the child "*"
	last     bool      // a path ends here
	path     string    // the path that ends here, or else one that passes through
	initials [256]bool // the bytes with which a name that leads on from here may begin
	indexed  bool      // a child is a number
	alone    []*node   // just this node, so that most steps allocate nothing
}

func newNode(path string) *node {
	n := &node{children: map[string]*node{}, path: path}
	n.alone = []*node{n}
	for _, initial := range "0123456789\x00" { // the last ends an empty name
		n.initials[initial] = true
	}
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
		n.initials[(c.name + ".")[0]] = true
		n.indexed = n.indexed || numeric([]byte(c.name))
	}
	return n.children[c.name]
}

// Compile checks and compiles the dotted paths to exclude. It returns nil for no paths.
func Compile(texts []string) (*Paths, error) {
	paths, err := parsePaths(texts)
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	return build(paths, nil), nil
}

// CompileAllowed is Compile for an allow-list, which excludes all but these paths and _id.
func CompileAllowed(texts []string) (*Paths, error) {
	paths, err := parsePaths(texts)
	if err != nil {
		return nil, err
	}
	return build(nil, [][]path{append(paths, literalPath("_id"))}), nil
}

func build(denied []path, allowed [][]path) *Paths {
	p := &Paths{denied: denied, allowed: allowed}
	if len(denied) > 0 {
		p.roots = []Location{{nodes: tree(denied).alone}}
	}
	for _, list := range allowed {
		p.roots = append(p.roots, Location{nodes: tree(list).alone, allowing: true})
	}
	return p
}

func tree(paths []path) *node {
	root := newNode("")
	for _, p := range paths {
		at := root
		for _, c := range p.components {
			at = at.child(c, p.text)
		}
		at.last, at.path = true, p.text
	}
	return root
}

// Union returns what excludes all that either does.
func (p *Paths) Union(other *Paths) *Paths {
	switch {
	case p == nil:
		return other
	case other == nil || other == p:
		return p
	}
	return build(slices.Concat(p.denied, other.denied), slices.Concat(p.allowed, other.allowed))
}

// Keeping returns p with the dotted fields of a shard key added to its allow-lists.
func (p *Paths) Keeping(shardKey []string) *Paths {
	if p == nil || len(p.allowed) == 0 || len(shardKey) == 0 {
		return p
	}
	allowed := slices.Clone(p.allowed)
	for i := range allowed {
		for _, field := range shardKey {
			allowed[i] = append(slices.Clip(allowed[i]), literalPath(field))
		}
	}
	return build(p.denied, allowed)
}

// Texts returns, sorted, the paths that are listed as excluded and those of the allow-lists.
func (p *Paths) Texts() (denied, allowed []string) {
	if p == nil {
		return nil, nil
	}
	texts := func(paths []path) (all []string) {
		for _, one := range paths {
			all = append(all, one.text)
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	return texts(p.denied), texts(slices.Concat(p.allowed...))
}

// Overlap returns a path of exclude_fields at, above or below a dotted key field.
func (p *Paths) Overlap(keyPath string) (path string, ok bool) {
	at := p.Root().nestedFields([]byte(keyPath))
	if len(at.nodes) == 0 {
		return "", false
	}
	return at.nodes[0].path, true
}

// Location is a place in a document, as one list of paths sees it.
type Location struct {
	// nodes are the paths matched so far. Where a path has ended, that one is alone.
	nodes []*node
	// nested is false at the top of a document, which is never an array.
	nested bool
	// allowing says that the list is an allow-list.
	allowing bool
}

// Roots returns the location of a whole document under each list. What any of
// them excludes is excluded. The result must not be changed.
func (p *Paths) Roots() []Location {
	if p == nil {
		return nil
	}
	return p.roots
}

// Root returns the location of a whole document under the paths of Compile.
func (p *Paths) Root() Location {
	if p == nil || len(p.denied) == 0 {
		return Location{}
	}
	return p.roots[0]
}

// Covered reports whether l is at or below one of the paths.
func (l Location) Covered() bool { return len(l.nodes) == 1 && l.nodes[0].last }

// settled reports whether all that is below l fares as l does.
func (l Location) settled() bool { return len(l.nodes) == 0 || l.Covered() }

// Excluded reports whether l is removed, with all that is below it.
func (l Location) Excluded() bool {
	if l.allowing {
		return len(l.nodes) == 0
	}
	return l.Covered()
}

// OnTheWay reports whether l is kept only for what an allow-list names below it.
// A value there that is neither a document nor an array becomes null.
func (l Location) OnTheWay() bool { return l.allowing && !l.settled() }

func (l Location) at(nodes []*node) Location {
	return Location{nodes: nodes, nested: true, allowing: l.allowing}
}

var anyInitial = [256]bool(slices.Repeat([]bool{true}, 256))

// initials says with which bytes a name that leads on from l may begin.
func (l Location) initials() *[256]bool {
	if len(l.nodes) == 1 && l.nodes[0].wildcard == nil && !l.nodes[0].last {
		return &l.nodes[0].initials
	}
	return &anyInitial
}

// Field returns the location of a field below l. The name may hold dots. Outside
// an allow-list it may be an array index too.
func (l Location) Field(name []byte) Location {
	if len(name) > 0 && !l.initials()[name[0]] {
		return l.at(nil)
	}
	// spanning are the wildcards that began earlier in this name, and may end at any later component.
	var spanning []*node
	for more := true; more && !l.settled(); {
		var component []byte
		component, name, more = bytes.Cut(name, []byte{'.'})
		next := l.step(component, !l.allowing)
		for _, n := range spanning {
			next = with(next, n)
		}
		if more {
			for _, n := range l.nodes {
				spanning = with(spanning, n.wildcard)
			}
		}
		l = l.at(next)
	}
	return l
}

// element returns the location of an array's element, or of a field if index is no number.
func (l Location) element(index []byte) Location {
	if l.settled() || !numeric(index) {
		return l.Field(index)
	}
	if n := l.nodes[0]; l.nested && len(l.nodes) == 1 && !n.indexed && n.wildcard == nil {
		return l
	}
	return l.at(l.step(index, true))
}

// nestedFields returns the location of a dotted path in which no name holds a
// dot, and each number is an index.
func (l Location) nestedFields(path []byte) Location {
	for name := range bytes.SplitSeq(path, []byte{'.'}) {
		l = l.element(name)
	}
	return l
}

// EveryField returns a location that stands for all the fields below l, whatever
// their names. It excludes only what is excluded in each of them.
func (l Location) EveryField() Location {
	return l.every(nil, func([]byte) bool { return true })
}

// EveryElement is EveryField for the elements of an array at l.
func (l Location) EveryElement() Location { return l.every(l.nodes, numeric) }

func (l Location) every(next []*node, among func(name []byte) bool) Location {
	if l.Covered() {
		return l
	}
	for _, n := range l.nodes {
		next = with(next, n.wildcard)
		for name, child := range n.children {
			if l.allowing && among([]byte(name)) {
				next = with(next, child)
			}
		}
	}
	return l.at(next)
}

func (l Location) step(component []byte, mayBeIndex bool) []*node {
	var next []*node
	if mayBeIndex && l.nested && numeric(component) {
		next = l.nodes
	}
	for _, n := range l.nodes {
		next = with(with(next, n.children[string(component)]), n.wildcard)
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
