package config

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/mongocdc/mongocdc/internal/connection"
)

// Scope is the set of collections that an input captures.
type Scope struct {
	Database string
	// Names is sorted and has no repeats.
	Names    []string
	Patterns Patterns
	// Own is asked each time, because Benthos builds outputs after inputs.
	Own    *connection.Own
	server connection.Config
}

// Lists reports whether the collection is captured by its literal name.
func (s Scope) Lists(collection string) bool {
	_, found := slices.BinarySearch(s.Names, collection)
	return found
}

// Captures reports whether the collection is captured by name or by pattern.
func (s Scope) Captures(collection string) bool {
	return s.Lists(collection) || s.Patterns.Match(collection) && !s.Own.Has(s.server, collection)
}

// Patterns matches whole collection names, and never a system collection.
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
	return p.whole != nil && !isSystem(collection) && p.whole.MatchString(collection)
}

// PCRE returns all the patterns as one for the server, or "" if there are none.
func (p Patterns) PCRE() string {
	if p.whole == nil {
		return ""
	}
	return p.whole.String()
}

func isSystem(collection string) bool { return strings.HasPrefix(collection, "system.") }
