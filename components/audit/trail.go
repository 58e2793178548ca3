package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// subject is a document that has records.
type subject struct {
	id     bson.RawValue
	origin origin
}

// filter matches the records of subjects that have one _id.
func filter(subjects ...subject) bson.D {
	id := valueDigest(subjects[0].id)
	origins := make([][]byte, len(subjects))
	for i, s := range subjects {
		origins[i] = s.origin.encode()
	}
	return bson.D{{Key: keyID, Value: id[:]}, {Key: keyOrigin, Value: bson.M{"$in": origins}}}
}

// readPage answers a request from trailIndex and at most maxRecords records.
func readPage(ctx context.Context, coll *mongo.Collection, req request, maxRecords int) (*page, error) {
	p := &page{field: req.field, limit: req.limit, maxRecords: maxRecords}
	subjects, err := findSubjects(ctx, coll, req)
	if err != nil || len(subjects) == 0 {
		return p, err
	}
	if !oneDocument(subjects) {
		return nil, ambiguity(ctx, coll, subjects)
	}

	query := append(filter(subjects...), bson.E{Key: keyGroups, Value: bson.M{"$in": bson.A{everyField, groupOf(req.field)}}})
	if req.cursor != "" {
		query = append(query, bson.E{Key: keyOrder, Value: bson.M{"$lt": req.cursor}})
	}
	// Two records past the limit are enough to know, as a rule, that a page follows.
	cursor, err := coll.Find(ctx, query, options.Find().
		SetSort(bson.M{keyOrder: -1}).SetLimit(int64(maxRecords)).SetBatchSize(int32(max(req.limit, defaultLimit)+2)))
	if err != nil {
		return nil, err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		r, size, err := decodeRecord(ctx, coll, cursor.Current)
		if err != nil {
			return nil, err
		}
		if !p.add(&r, size) {
			return p, nil
		}
	}
	p.finish()
	return p, cursor.Err()
}

func findSubjects(ctx context.Context, coll *mongo.Collection, req request) ([]subject, error) {
	allows := func(asked, has string) bool { return asked == "" || asked == has }
	var subjects []subject
	for _, id := range req.key.ids {
		idDigest := valueDigest(id)
		var origins [][]byte
		if err := coll.Distinct(ctx, keyOrigin, bson.M{keyID: idDigest[:]}).Decode(&origins); err != nil {
			return nil, err
		}
		for _, encoded := range origins {
			o := decodeOrigin(encoded)
			if allows(req.database, o.database) && allows(req.collection, o.collection) && (o.shard == "" || allows(req.key.shard, o.shard)) {
				subjects = append(subjects, subject{id, o})
			}
		}
	}
	return subjects, nil
}

// oneDocument lets the records from before a collection was sharded join those after.
func oneDocument(subjects []subject) bool {
	if len(subjects) != 2 {
		return len(subjects) == 1
	}
	a, b := subjects[0], subjects[1]
	return a.id.Equal(b.id) && a.origin.database == b.origin.database && a.origin.collection == b.origin.collection &&
		(a.origin.shard == "" || b.origin.shard == "")
}

// ambiguity refuses to mix the trails of several documents, and says how to ask for each.
func ambiguity(ctx context.Context, coll *mongo.Collection, subjects []subject) error {
	const maxNamed = 10
	var choices []string
	for _, s := range subjects[:min(len(subjects), maxNamed)] {
		var r record
		if err := coll.FindOne(ctx, filter(s), options.FindOne().SetProjection(bson.M{"documentKey": 1})).Decode(&r); err != nil {
			return err
		}
		documentKey, _ := extjson.AppendDocument(nil, r.Content.DocumentKey, extjson.Relaxed) // empty if it is in parts
		choices = append(choices, fmt.Sprintf("%s with database=%s and collection=%s", documentKey, s.origin.database, s.origin.collection))
	}
	slices.Sort(choices)
	return badRequestError{fmt.Errorf("%s fits %d documents: ask for one, such as %s", paramKey, len(subjects), strings.Join(choices, ", or "))}
}
