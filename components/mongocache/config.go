// Package mongocache registers the mongodb cache, which keeps each value in a
// record of a collection, so that checkpoints need no second kind of server.
package mongocache

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	fieldDatabase   = "database"
	fieldCollection = "collection"
	fieldKeyField   = "key_field"
	fieldValueField = "value_field"

	// Fields of a record.
	idField      = "_id"
	writtenField = "updated_at"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("Stores values in a MongoDB collection, on the primary, with majority reads and writes. Values do not expire.").
		Fields(connection.Fields()...).
		Fields(
			service.NewStringField(fieldDatabase).Description("The database of the collection."),
			service.NewStringField(fieldCollection).Description("The collection of the records. No `collection_patterns` of this process match it."),
			service.NewStringField(fieldKeyField).Description("The field of a record that holds its key.").Default(idField),
			service.NewStringField(fieldValueField).Description("The field of a record that holds its value: a string, or binary if it is not UTF-8.").Default("value"),
		)
}

func init() {
	service.MustRegisterCache("mongodb", lint.With("mongodb_cache", spec(), parse), func(conf *service.ParsedConfig, res *service.Resources) (service.Cache, error) {
		return newCache(conf, res)
	})
}

func newCache(conf *service.ParsedConfig, res *service.Resources) (*cache, error) {
	c, err := parse(conf)
	if err != nil {
		return nil, err
	}
	c.records.Own(res)
	return c, nil
}

func parse(conf *service.ParsedConfig) (*cache, error) {
	server, serverErr := connection.Parse(conf)
	database, databaseErr := name(conf, fieldDatabase, `/\. "$`)
	collection, collectionErr := name(conf, fieldCollection, "$")
	keyField, keyErr := name(conf, fieldKeyField, ".$")
	valueField, valueErr := name(conf, fieldValueField, ".$")
	if err := errors.Join(serverErr, databaseErr, collectionErr, keyErr, valueErr); err != nil {
		return nil, err
	}
	if keyField == writtenField {
		return nil, fmt.Errorf("%s: %s holds the time of the last write: choose another name", fieldKeyField, writtenField)
	}
	if valueField == keyField || valueField == idField || valueField == writtenField {
		return nil, fmt.Errorf("%s: must differ from %s, %s and %s", fieldValueField, fieldKeyField, idField, writtenField)
	}

	return &cache{records: store.New(server, database, collection), keyField: keyField, valueField: valueField}, nil
}

func name(conf *service.ParsedConfig, field, forbidden string) (string, error) {
	value, err := conf.FieldString(field)
	if err == nil && (value == "" || strings.ContainsAny(value, forbidden+"\x00")) {
		err = &lint.FieldError{Field: field, Err: fmt.Errorf("%q must be a name with none of the characters %s", value, forbidden)}
	}
	return value, err
}
