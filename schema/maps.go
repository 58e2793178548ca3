package schema

import (
	"regexp"
	"slices"

	"github.com/mongocdc/mongocdc/internal/exclude"
)

// Maps is the compiled paths of map_fields. A nil *Maps has none.
type Maps struct {
	// roots has a location for each path, since one may lie below another.
	roots []exclude.Location
	texts []string
}

// CompileMaps checks and compiles dotted paths.
func CompileMaps(texts []string) (*Maps, error) {
	m := &Maps{texts: slices.Compact(slices.Sorted(slices.Values(texts)))}
	for _, text := range texts {
		path, err := exclude.Compile([]string{text})
		if err != nil {
			return nil, err
		}
		m.roots = append(m.roots, path.Root())
	}
	return m, nil
}

// Texts returns the paths, sorted.
func (m *Maps) Texts() []string {
	if m == nil {
		return nil
	}
	return m.texts
}

func (m *Maps) applyTo(root *shape) {
	if m == nil {
		return
	}
	for _, at := range m.roots {
		root.mapAt(at)
	}
}

// mapAt makes a map of each object at which a path ends. s may be nil.
func (s *shape) mapAt(at exclude.Location) {
	if s == nil {
		return
	}
	s.elements.mapAt(at.EveryElement())
	if at.Covered() {
		s.toMap()
		return
	}
	for name, f := range s.fields {
		f.mapAt(at.Field([]byte(name)))
	}
	s.values.mapAt(at.EveryField())
}

// dataName matches a name that no one gives to a field: a number, a date, a long
// hexadecimal id or UUID, or an e-mail address.
var dataName = regexp.MustCompile(`^(\d+|\d{4}-\d\d(-\d\d.*)?|[[:xdigit:]-]{24,}|[^@\s]+@[^@\s]+\.[^@\s]+)$`)

// findMaps makes a map of each object below s whose names have looked like data.
func (s *shape) findMaps() {
	for child := range s.children() {
		if child.looksKeyed() {
			child.toMap()
		}
		child.findMaps()
	}
}

// looksKeyed reports whether all the names are data by their form, or by their
// use: there are many, most have come only once, and none comes as a rule. The
// names of a validator are never data.
func (s *shape) looksKeyed() bool {
	if len(s.fields) == 0 || s.declared > 0 {
		return false
	}
	byForm, once, commonest := true, 0, 0
	for name, f := range s.fields {
		byForm = byForm && dataName.MatchString(name)
		commonest = max(commonest, f.count)
		if f.count == 1 {
			once++
		}
	}
	return byForm || s.filled > fewKeys && once > fewKeys && 4*once >= 3*len(s.fields) && 2*commonest <= s.filled
}
