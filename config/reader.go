package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/lint"
)

// reader reads fields by their dotted names and collects what is wrong with
// them, so that one run reports every problem.
type reader struct {
	*service.ParsedConfig
	problems []error
}

func (r *reader) refuse(field, format string, args ...any) {
	r.problems = append(r.problems, &lint.FieldError{Field: field, Err: fmt.Errorf(format, args...)})
}

func (r *reader) err() error { return errors.Join(r.problems...) }

func read[T any](r *reader, get func(...string) (T, error), field string) T {
	value, err := get(strings.Split(field, ".")...)
	if err != nil {
		r.refuse(field, "%w", err)
	}
	return value
}

func oneOf[T ~string](r *reader, field string, options ...T) T {
	value := T(read(r, r.FieldString, field))
	if !slices.Contains(options, value) {
		r.refuse(field, "%q is not one of %q", value, options)
	}
	return value
}

func (r *reader) text(field string) string {
	value := read(r, r.FieldString, field)
	if value == "" {
		r.refuse(field, "must not be empty")
	}
	return value
}

func (r *reader) count(field string) int {
	const most = 1<<31 - 1
	value := read(r, r.FieldInt, field)
	if value < 1 || value > most {
		r.refuse(field, "must be from 1 to %d, not %d", most, value)
	}
	return value
}

// implicit is the type of a default that leftOut can tell from the same number
// written in YAML, which is an int. Benthos has no other way to say so.
type implicit = int32

func (r *reader) leftOut(field string) bool {
	_, left := read(r, r.FieldAny, field).(implicit)
	return left
}

func (r *reader) duration(field string, least time.Duration) time.Duration {
	value, err := r.FieldDuration(strings.Split(field, ".")...)
	if err != nil {
		r.refuse(field, "%w", err)
	} else if value < least {
		r.refuse(field, "must be at least %v, not %v", least, value)
	}
	return value
}
