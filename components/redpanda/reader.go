package redpanda

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/lint"
)

// reader reads fields, and keeps the first fault of each.
type reader struct {
	conf   *service.ParsedConfig
	faults []error
	faulty []string // field names
}

func (r *reader) check(field string, err error) {
	if err != nil && !slices.Contains(r.faulty, field) {
		r.faulty = append(r.faulty, field)
		r.faults = append(r.faults, &lint.FieldError{Field: field, Err: err})
	}
}

func (r *reader) refuse(field, format string, args ...any) {
	r.check(field, fmt.Errorf(format, args...))
}

func read[T any](r *reader, field string, get func(...string) (T, error)) T {
	value, err := get(field)
	r.check(field, err)
	return value
}

func names[T any](options map[string]T) []string { return slices.Sorted(maps.Keys(options)) }

func choose[T any](r *reader, field string, options map[string]T) (name string, option T) {
	name = read(r, field, r.conf.FieldString)
	option, known := options[name]
	if !known {
		r.refuse(field, "%q is not one of %s", name, strings.Join(names(options), ", "))
	}
	return name, option
}

func (r *reader) count(field string, least int) int {
	n := read(r, field, r.conf.FieldInt)
	if n < least {
		r.refuse(field, "is %d: set it to %d or more", n, least)
	}
	return n
}

func (r *reader) duration(field string, least, most time.Duration) time.Duration {
	d := read(r, field, r.conf.FieldDuration)
	if d < least || d > most {
		r.refuse(field, "is %s: set it between %s and %s", d, least, most)
	}
	return d
}

func (r *reader) size(field string, least, most uint64) int {
	text := read(r, field, r.conf.FieldString)
	n, err := humanize.ParseBytes(text)
	if err != nil || n < least || n > most {
		r.refuse(field, "%q is not a size from %s to %s", text, humanize.IBytes(least), humanize.IBytes(most))
		return int(least)
	}
	return int(n)
}

// number gives nil for a field that is empty.
func (r *reader) number(field string, most int64) *number {
	text := read(r, field, r.conf.FieldInterpolatedString)
	if text == nil {
		return nil
	}
	n := &number{field: field, text: text, most: most}
	if fixed, isFixed := text.Static(); isFixed {
		if fixed == "" {
			return nil
		}
		if _, ok := n.parse(fixed); !ok {
			r.refuse(field, "%q is not a whole number from 0 to %d", fixed, most)
		}
	}
	return n
}
