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

func isSystem(collection string) bool { return strings.HasPrefix(collection, "system.") }
