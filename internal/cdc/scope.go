package cdc

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// Scope is the set of collections that an input captures.
type Scope struct {
	// Database is captured by name, unless it is empty, and Databases by pattern.
	Database  string
	Databases Patterns
	// Names and Patterns apply in each database. Names is sorted and has no repeats.
	Names    []string
	Patterns Patterns
}

// IsInternalDatabase reports whether a database is the server's own, and so has no change stream.
func IsInternalDatabase(name string) bool {
	return name == "admin" || name == "config" || name == "local"
}

// HasDatabase reports whether collections of a database are captured.
func (s Scope) HasDatabase(name string) bool {
	return name != "" && !IsInternalDatabase(name) && (name == s.Database || s.Databases.Match(name))
}

// Listed returns the collections that are captured by their literal names and
// their database's.
func (s Scope) Listed() (all []Namespace) {
	for _, name := range s.Names {
		if s.Database != "" {
			all = append(all, Namespace{s.Database, name})
		}
	}
	return all
}

// Lists reports whether a collection is captured by its literal name.
func (s Scope) Lists(ns Namespace) bool {
	_, found := slices.BinarySearch(s.Names, ns.Collection)
	return found && s.HasDatabase(ns.Database)
}

// Captures reports whether a collection is captured by name or by pattern.
func (s Scope) Captures(ns Namespace) bool {
	return s.Lists(ns) || ns.Collection != "" && s.Patterns.Match(ns.Collection) && s.HasDatabase(ns.Database)
}

// AnyCollection is the name under which a PerCollection has its fallback.
const AnyCollection = "*"

// PerCollection is a setting by collection name.
type PerCollection[T any] map[string]T

// Of returns the setting of a collection, or else that of AnyCollection.
func (m PerCollection[T]) Of(collection string) T {
	if v, ok := m[collection]; ok {
		return v
	}
	return m[AnyCollection]
}

// serverNames matches the start of the names that the server keeps for itself,
// in both RE2 and PCRE. A temporary collection holds another's documents under
// a name that exclude_fields cannot know.
const serverNames = `system\.` + // also resharding's
	`|tmp\.agg_out\.|tmp\.mr\.` + // $out and mapReduce
	`|tmp[\w-]{5}\.(?:convertToCapped\.|(?:renameCollection|rename|create)\z)` +
	`|rollback\.tmp[\w-]{5}\z`

var serverName = regexp.MustCompile(`\A(?:` + serverNames + `)`)

// Patterns matches whole collection names, and never a system or temporary collection.
type Patterns struct {
	// Texts are the patterns as the user wrote them.
	Texts []string
	whole *regexp.Regexp
}

// CompilePatterns compiles RE2 patterns.
func CompilePatterns(texts []string) (Patterns, error) {
	if len(texts) == 0 {
		return Patterns{}, nil
	}
	either := make([]string, len(texts))
	for i, text := range texts {
		tree, err := syntax.Parse(text, syntax.Perl)
		if err != nil {
			return Patterns{}, fmt.Errorf("%q is not an RE2 pattern: %w", text, err)
		}
		// The printed tree spells out classes and flags, so that the server's
		// PCRE reads it as RE2 does.
		either[i] = "(?:" + tree.String() + ")"
	}
	whole, err := regexp.Compile(`\A(?:` + strings.Join(either, "|") + `)\z`)
	return Patterns{Texts: texts, whole: whole}, err
}

// Match reports whether any pattern matches the whole name.
func (p Patterns) Match(collection string) bool {
	return p.whole != nil && p.whole.MatchString(collection) && !serverName.MatchString(collection)
}

// PCRE returns all the patterns as one for the server, or "" if there are none.
func (p Patterns) PCRE() string {
	if p.whole == nil {
		return ""
	}
	return `\A(?!` + serverNames + `)` + p.whole.String()
}
