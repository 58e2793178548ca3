package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// The fields that are set by collection name.

const defaultMargin = 5 * time.Minute

func (r *reader) backfills(scope cdc.Scope) []engine.Backfill {
	var all []engine.Backfill
	for _, entry := range read(r, r.FieldObjectList, "backfills") {
		b := engine.Backfill{ID: read(r, entry.FieldString, "id"), Namespace: cdc.Namespace{Database: read(r, entry.FieldString, "database")}}
		if b.Namespace.Database != "" && !scope.HasDatabase(b.Namespace.Database) {
			r.refuse("backfills", "database %q of %q is not captured", b.Namespace.Database, b.ID)
		}
		if len(scope.Databases.Texts) == 0 {
			b.Namespace.Database = scope.Database
		}
		b.Namespace.Collection = read(r, entry.FieldString, "collection")
		if b.ID == "" || slices.ContainsFunc(all, func(other engine.Backfill) bool { return other.ID == b.ID }) {
			r.refuse("backfills", "id %q is empty or used twice", b.ID)
		}
		r.captured("backfills", scope, b.Namespace.Collection)
		if filter := []byte(strings.TrimSpace(read(r, entry.FieldString, "filter"))); len(filter) > 0 {
			// The driver's parser ignores whatever follows the first value.
			if !json.Valid(filter) || filter[0] != '{' {
				r.refuse("backfills", "the filter of %q is not a JSON object; quote its keys, and write types as Extended JSON", b.ID)
			} else if err := bson.UnmarshalExtJSON(filter, false, &b.Filter); err != nil {
				r.refuse("backfills", "the filter of %q is not Extended JSON: %w", b.ID, err)
			}
		}
		all = append(all, b)
	}
	return all
}

func (r *reader) changedAt(scope cdc.Scope) cdc.PerCollection[string] {
	const changedAt = "gap_repair.changed_at"
	fields := read(r, r.FieldStringMap, changedAt)
	for collection, field := range fields {
		if collection != cdc.AnyCollection {
			r.captured(changedAt, scope, collection)
		}
		if slices.ContainsFunc(strings.Split(field, "."), func(part string) bool { return part == "" || part[0] == '$' }) {
			r.refuse(changedAt, "%q is not a dotted field name", field)
		}
	}
	return fields
}

func (r *reader) knownKeys() func() (*service.OwnedInput, error) {
	if !r.Contains("gap_repair", "known_keys") {
		return nil
	}
	return func() (*service.OwnedInput, error) { return r.FieldInput("gap_repair", "known_keys") }
}

// captured refuses a setting for a collection that is not captured: a typo
// would otherwise switch it off in silence.
func (r *reader) captured(field string, scope cdc.Scope, collection string) {
	// No lint.FieldError, since the fault may lie in collections.
	switch {
	case slices.Contains(scope.Names, collection):
	case strings.ContainsAny(collection, `*[|\`) || strings.Contains(collection, ".+"):
		// A pattern often matches its own text, and so would pass for a name.
		r.problems = append(r.problems, fmt.Errorf("field %s: %q looks like a pattern, but is taken as one name: name each collection. If one is really named so, add it to collections", field, collection))
	case !scope.Patterns.Match(collection):
		r.problems = append(r.problems, fmt.Errorf("field %s: collection %q is not captured: correct the name, or add it to collections", field, collection))
	}
}
