package mongodb

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// shardKeys returns the key fields of one sharded collection, or of all if only
// names none. The read role may not read config.collections, and only recent
// servers offer it $listClusterCatalog instead; else the keys are hidden.
func (s *Source) shardKeys(ctx context.Context, only cdc.Namespace) (keys map[string][]string, hidden bool, err error) {
	if !s.Mongos {
		return nil, false, nil
	}
	prefix := only.Database + "."
	namespace := bson.D{{Key: "$eq", Value: only.String()}}
	if only.Collection == "" {
		namespace = bson.D{{Key: "$regex", Value: "^" + regexp.QuoteMeta(prefix)}}
	}

	// From 8.0 on, a collection that was merely moved is listed as unsplittable.
	notSet := bson.D{{Key: "$ne", Value: true}}
	cursor, err := s.current("config").Collection("collections").Find(ctx,
		bson.D{{Key: "_id", Value: namespace}, {Key: "dropped", Value: notSet}, {Key: "unsplittable", Value: notSet}})
	if Refused(err) {
		cursor, err = s.current(only.Database).Aggregate(ctx, mongo.Pipeline{
			{{Key: "$listClusterCatalog", Value: bson.D{}}},
			{{Key: "$match", Value: bson.D{{Key: "ns", Value: namespace}, {Key: "sharded", Value: true}}}},
			{{Key: "$project", Value: bson.D{{Key: "_id", Value: "$ns"}, {Key: "key", Value: "$shardKey"}}}},
		})
	}
	if Refused(err) {
		return nil, true, nil
	}
	if err != nil {
		return nil, false, err
	}
	var entries []struct {
		Namespace string   `bson:"_id"`
		Key       bson.Raw `bson:"key"`
	}
	if err := cursor.All(ctx, &entries); err != nil {
		return nil, false, err
	}
	keys = map[string][]string{}
	for _, entry := range entries {
		keys[strings.TrimPrefix(entry.Namespace, prefix)] = cdc.FieldNames(entry.Key)
	}
	return keys, false, nil
}

// CheckKnownKeys refuses gap_repair.known_keys for a collection whose shard key
// the user may not learn.
func (s *Source) CheckKnownKeys(c *cdc.Collection) error {
	if c.KeyHidden && s.NeedsShardKeys {
		return fmt.Errorf("field gap_repair.known_keys: it needs the shard key of collection %q, which this user may not learn; grant find on config.collections", c.Collection)
	}
	return nil
}
