package mongodb

import (
	"context"
	"encoding/base64"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/xoptions"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

const codeUUIDMismatch = 361

// AppendUUID appends the text form of a collection's UUID, as in Collection.UUID.
func AppendUUID(dst, uuid []byte) []byte { return base64.RawURLEncoding.AppendEncode(dst, uuid) }

func uuidValue(uuid cdc.UUID) (bson.Binary, error) {
	data, err := base64.RawURLEncoding.DecodeString(string(uuid))
	return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: data}, err
}

// FindIn is Find in the collection with this UUID. If q.Namespace names another
// or none, it returns cdc.ErrReplaced and does not call read.
func (s *Source) FindIn(ctx context.Context, uuid cdc.UUID, q Query, read func(*mongo.Cursor) error) error {
	if !s.Version.AtLeast(6) {
		// The server cannot check it as part of the read. A later rename ends the cursor.
		return s.Find(ctx, q, func(cursor *mongo.Cursor) error {
			current, err := s.UUIDOf(ctx, q.Namespace)
			if err == nil && current != uuid {
				err = cdc.ErrReplaced
			}
			if err != nil {
				return err
			}
			return read(cursor)
		})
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
		return cdc.ErrReplaced
	}
	return err
}

// CheckAbsent returns cdc.ErrReplaced if a captured collection has this name now.
func (s *Source) CheckAbsent(ctx context.Context, ns cdc.Namespace) error {
	now, err := s.Refresh(ctx, ns)
	if err == nil && now.Exists() {
		return cdc.ErrReplaced
	}
	return err
}

// UUIDOf returns the UUID of the collection that has this name now, or cdc.NoUUID.
func (s *Source) UUIDOf(ctx context.Context, ns cdc.Namespace) (cdc.UUID, error) {
	entry, err := s.listOne(ctx, ns, bson.M{"name": ns.Collection})
	return cdc.UUID(AppendUUID(nil, entry.Info.UUID.Data)), err
}

// NameOf returns the name that the collection with this UUID has now, captured
// or not, or "" if the database of was has no such collection.
func (s *Source) NameOf(ctx context.Context, was cdc.Namespace, uuid cdc.UUID) (string, error) {
	value, err := uuidValue(uuid)
	if err != nil {
		return "", err
	}
	entry, err := s.listOne(ctx, was, bson.M{"info.uuid": value})
	return entry.Name, err
}

func (s *Source) listOne(ctx context.Context, in cdc.Namespace, filter bson.M) (connection.Listed, error) {
	entries, err := connection.ListCollections(ctx, s.DatabaseOf(in), filter)
	if err != nil {
		return connection.Listed{}, s.Explain(fmt.Errorf("cannot list the collections of database %q: %w", in.Database, err))
	}
	if len(entries) == 0 {
		return connection.Listed{}, nil
	}
	return entries[0], nil
}
