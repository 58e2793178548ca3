package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

const (
	// MaxInline is the most content that a record holds itself. The rest of
	// MongoDB's 16 MiB is for the record's other fields.
	MaxInline = 15 << 20

	partsSuffix = "_parts"
	partSize    = 4 << 20
)

// ErrPartMissing reports content that has lost a part.
var ErrPartMissing = errors.New("a part of the record is missing")

// Parts stands in a record for content kept in the sibling collection.
type Parts struct {
	Digest string `bson:"digest"`
	Count  int    `bson:"count"`
}

// AppendTo adds p as a field to a record that is being built, unless p is nil.
func (p *Parts) AppendTo(record []byte, name string) []byte {
	if p == nil {
		return record
	}
	encoded, _ := bson.Marshal(p) // a string and a number cannot fail
	return bsoncore.AppendDocumentElement(record, name, encoded)
}

type part struct {
	Data      []byte    `bson:"data"`
	CreatedAt time.Time `bson:"createdAt"`
}

// WriteParts stores the content of a record, before the record is written.
// Parts are named after the record and the content, so a retry writes the same
// ones again, and a redelivery with other content never mixes with them.
func WriteParts(ctx context.Context, coll *mongo.Collection, record string, content []byte) (*Parts, error) {
	digest := sha256.New()
	digest.Write(append([]byte(record), 0))
	digest.Write(content)
	parts := Parts{Digest: hex.EncodeToString(digest.Sum(nil))}

	sibling := Sibling(coll, partsSuffix)
	for data := range slices.Chunk(content, partSize) {
		_, err := sibling.ReplaceOne(ctx, parts.filter(parts.Count), part{data, time.Now()}, options.Replace().SetUpsert(true))
		if err != nil {
			return nil, fmt.Errorf("write to %s: %w", sibling.Name(), err)
		}
		parts.Count++
	}
	return &parts, nil
}

// Read returns the content that WriteParts stored beside coll.
func (p Parts) Read(ctx context.Context, coll *mongo.Collection) ([]byte, error) {
	sibling := Sibling(coll, partsSuffix)
	var content []byte
	for n := range p.Count {
		var stored part
		err := sibling.FindOne(ctx, p.filter(n)).Decode(&stored)
		if errors.Is(err, mongo.ErrNoDocuments) {
			return nil, fmt.Errorf("%w: restore %s to %s, or remove the record", ErrPartMissing, p.id(n), sibling.Name())
		}
		if err != nil {
			return nil, fmt.Errorf("read from %s: %w", sibling.Name(), err)
		}
		content = append(content, stored.Data...)
	}
	return content, nil
}

func (p Parts) id(n int) string { return p.Digest + "-" + strconv.Itoa(n) }

func (p Parts) filter(n int) bson.D { return bson.D{{Key: "_id", Value: p.id(n)}} }
