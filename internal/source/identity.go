package source

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/xoptions"

	"github.com/mongocdc/mongocdc/internal/connection"
)

const codeUUIDMismatch = 361

// ErrOtherCollection says that a name no longer belongs to the collection that was meant.
var ErrOtherCollection = errors.New("the collection was renamed or replaced meanwhile")

// AppendUUID appends the text form of a collection's UUID, as in Collection.UUID.
func AppendUUID(dst, uuid []byte) []byte { return base64.RawURLEncoding.AppendEncode(dst, uuid) }

func uuidValue(text string) (bson.Binary, error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: data}, err
}

// FindIn is Find in the collection with this UUID. If q.Collection names another
// or none, it returns ErrOtherCollection, and what read has seen must not be used.
func (s *Source) FindIn(ctx context.Context, uuid string, q Query, read func(*mongo.Cursor) error) error {
	if !s.Version.AtLeast(6) {
		// The server cannot check it as part of the read.
		if err := s.Find(ctx, q, read); err != nil {
			return err
		}
		current, err := s.UUIDOf(ctx, q.Collection)
		if err == nil && current != uuid {
			return ErrOtherCollection
		}
		return err
	}
	value, err := uuidValue(uuid)
	if err != nil {
		return err
	}
	if err := xoptions.SetInternalFindOptions(q.Options, "addCommandFields", bson.D{{Key: "collectionUUID", Value: value}}); err != nil {
		return err
	}
	err = s.Find(ctx, q, read)
	if HasCode(err, codeUUIDMismatch) {
		return ErrOtherCollection
	}
	return err
}

// UUIDOf returns the UUID of the collection that has this name now, or "" if none has.
func (s *Source) UUIDOf(ctx context.Context, name string) (string, error) {
	entry, err := s.listOne(ctx, bson.M{"name": name})
	return string(AppendUUID(nil, entry.Info.UUID.Data)), err
}

// NameOf returns the name that the collection with this UUID has now, captured
// or not, or "" if the database has no such collection.
func (s *Source) NameOf(ctx context.Context, uuid string) (string, error) {
	value, err := uuidValue(uuid)
	if err != nil {
		return "", err
	}
	entry, err := s.listOne(ctx, bson.M{"info.uuid": value})
	return entry.Name, err
}

func (s *Source) listOne(ctx context.Context, filter bson.M) (connection.Listed, error) {
	entries, err := connection.ListCollections(ctx, s.Database, filter)
	if err != nil {
		return connection.Listed{}, s.Explain(fmt.Errorf("cannot list the collections of database %q: %w", s.Database.Name(), err))
	}
	if len(entries) == 0 {
		return connection.Listed{}, nil
	}
	return entries[0], nil
}
