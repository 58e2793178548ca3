package exclude

import (
	"fmt"
	"regexp"
	"strings"
)

// path is one entry of a list.
type path struct {
	text       string
	components []component
}

type component struct {
	name     string
	wildcard bool
}

// escaped is a mark that the user has declared to be part of a name. A
// backslash before any other character is itself part of the name.
var escaped = regexp.MustCompile(`\\([\\$*,;|/\[\]"'` + "`" + `\p{Pi}\p{Pf}\p{Z}\p{C}])`)

// mistakes match names that are legal in MongoDB, but far more likely to be another
// tool's syntax. Taken literally they would match nothing, in silence.
var mistakes = []struct {
	name *regexp.Regexp
	cure string
}{
	{regexp.MustCompile(`^\$`), "write names without $, $[] or a leading $.: a path passes through arrays by itself, as cards.pan does"},
	{regexp.MustCompile(`[\[\]]`), "write cards.pan for every element of an array, or cards.0.pan for one"},
	{regexp.MustCompile(`[,;|]`), "give each path an entry of its own in the list"},
	{regexp.MustCompile(`^\p{Z}|\p{Z}$`), "remove the space around a name"},
	{regexp.MustCompile(`[\p{Cc}\x{200B}\x{2060}\x{FEFF}]`), "remove the invisible character"},
	{regexp.MustCompile(`\*`), "a * stands for one whole name, as in cards.*.pan"},
	{regexp.MustCompile(`^["'` + "`" + `\p{Pi}\p{Pf}]`), "remove the quotation marks"},
	{regexp.MustCompile(`^/|\\$`), "join names with plain dots, also where a name holds one"},
}

func parsePaths(texts []string) (paths []path, err error) {
	paths = make([]path, len(texts))
	for i, text := range texts {
		if paths[i], err = parsePath(text); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// literalPath returns the path of a dotted key field, in which no mark has a meaning.
func literalPath(field string) path {
	p := path{text: field}
	for name := range strings.SplitSeq(field, ".") {
		p.components = append(p.components, component{name: name})
	}
	return p
}

func parsePath(text string) (path, error) {
	p := path{text: text}
	for i, name := range strings.Split(text, ".") {
		if name == "" {
			return path{}, fmt.Errorf("path %q has an empty field name: write names joined by single dots, such as cards.pan", text)
		}
		inDBRef := i > 0 && (name == "$ref" || name == "$id" || name == "$db")
		if cure := cureOf(name); cure != "" && name != "*" && !inDBRef {
			return path{}, fmt.Errorf("path %q looks like a mistake: %s. If the field is really named so, put a backslash before the character", text, cure)
		}
		p.components = append(p.components, component{name: escaped.ReplaceAllString(name, "$1"), wildcard: name == "*"})
	}
	return p, nil
}

// cureOf returns what to write in place of a name that is a mistake, or "".
func cureOf(name string) string {
	plain := escaped.ReplaceAllString(name, "_")
	for _, mistake := range mistakes {
		if mistake.name.MatchString(plain) {
			return mistake.cure
		}
	}
	return ""
}
