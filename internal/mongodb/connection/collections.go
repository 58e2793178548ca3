package connection

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
)

// Listed is an entry of the listCollections reply.
type Listed struct {
	Name    string `bson:"name"`
	Type    string `bson:"type"`
	Options struct {
		Validator bson.Raw `bson:"validator"`
		Images    struct {
			Enabled bool `bson:"enabled"`
		} `bson:"changeStreamPreAndPostImages"`
	} `bson:"options"`
	Info struct {
		UUID bson.Binary `bson:"uuid"`
	} `bson:"info"`
}

// ListCollections asks the primary where it can, because a lagging secondary
// may not know of a collection that the stream has already reported. A nil
// filter lists all.
func ListCollections(ctx context.Context, db *mongo.Database, filter bson.M) (entries []Listed, err error) {
	command := bson.D{{Key: "listCollections", Value: 1}}
	if filter != nil {
		command = append(command, bson.E{Key: "filter", Value: filter})
	}
	cursor, err := db.RunCommandCursor(ctx, command, options.RunCmd().SetReadPreference(readpref.PrimaryPreferred()))
	if err != nil {
		return nil, err
	}
	err = cursor.All(ctx, &entries)
	return entries, err
}

// collectionUUIDs returns those of the named collections that exist.
func collectionUUIDs(ctx context.Context, db *mongo.Database, names []string) (uuids []string, err error) {
	entries, err := ListCollections(ctx, db, bson.M{"name": bson.M{"$in": names}, "type": "collection"})
	for _, entry := range entries {
		uuids = append(uuids, string(entry.Info.UUID.Data))
	}
	return uuids, err
}
