package changestream

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// The server fails a stream at an event that exceeds 16 MB and cannot be split
// between its top-level fields. The stream is then opened again with trimStage,
// which is too costly to run for every event of every stream.

const (
	codeCannotConvert = 241
	codeTooLarge      = 10334
	codeCannotSplit   = 7182500
	mostEventBytes    = 16 << 20
	// mostKeyBytes is about the largest key that an event can hold beside its token.
	mostKeyBytes = 3 << 20
)

func tooLarge(err error) bool { return mongodb.HasCode(err, codeTooLarge, codeCannotSplit) }

// pollOrTrim polls, and goes on with trimStage if an event is too large.
func (s *Stream) pollOrTrim(ctx context.Context) (page, error) {
	p, err := s.pollExtending(ctx)
	if tooLarge(err) && s.trim == nil {
		s.Close(ctx)
		s.trim = []bson.D{refuseKeyStage(), trimStage(s.src.Version)}
		p, err = s.pollExtending(ctx)
	}
	if tooLarge(err) || s.trim != nil && mongodb.HasCode(err, codeCannotConvert) {
		err = explainTooLarge(s.position, err)
	}
	return p, err
}

// omission is the set of an event's fields that trimStage has left out.
type omission uint8

const (
	omittedDescription omission = 1 << iota
	omittedDocument
	omittedBefore
)

// note adds field to the set, if value is what trimStage puts in its place.
func (o *omission) note(field omission, value bson.RawValue) {
	if value.Type == bson.TypeBoolean {
		*o |= field
	}
}

// trimStage replaces with false each field that the server could not send.
func trimStage(v mongodb.Version) bson.D {
	sizeOf := func(doc string) bson.M { return bson.M{"$ifNull": bson.A{bson.M{"$bsonSize": doc}, 0}} }
	total := func(list any, size bson.M, more int) bson.M {
		return bson.M{"$sum": bson.M{"$map": bson.M{"input": list, "in": bson.M{"$add": bson.A{size, more}}}}}
	}
	// $bsonSize itself fails beyond 16 MB, so a description is measured by its
	// entries. The numbers correct for how each is wrapped.
	description := bson.M{"$add": bson.A{
		total(bson.M{"$objectToArray": "$updateDescription.updatedFields"}, sizeOf("$$this"), -14),
		total(bson.M{"$objectToArray": "$updateDescription.disambiguatedPaths"}, sizeOf("$$this"), -14),
		total("$updateDescription.removedFields", bson.M{"$strLenBytes": "$$this"}, 14),
		total("$updateDescription.truncatedArrays", sizeOf("$$this"), 9),
	}}
	sizes := bson.D{
		{Key: "updateDescription", Value: description},
		{Key: "fullDocument", Value: sizeOf("$fullDocument")},
		{Key: "fullDocumentBeforeChange", Value: sizeOf("$fullDocumentBeforeChange")},
	}
	// The server counts the token, which holds the key, up to three times.
	taken := bson.M{"$add": bson.A{bson.M{"$multiply": bson.A{3, sizeOf("$_id")}}, sizeOf("$documentKey")}}
	room := bson.M{"$subtract": bson.A{mostEventBytes, taken}}

	var fields bson.D
	for _, field := range sizes {
		size, value := field.Value, "$"+field.Key
		if !splitsEvents(v) {
			size = bson.M{"$add": bson.A{sizes[0].Value, sizes[1].Value, sizes[2].Value}}
		}
		omit := bson.M{"$and": bson.A{value, bson.M{"$gt": bson.A{size, room}}}}
		fields = append(fields, bson.E{Key: field.Key, Value: bson.M{"$cond": bson.A{omit, false, value}}})
	}
	return bson.D{{Key: "$set", Value: fields}}
}

// refuseKeyStage fails at an event whose key is too large. No event can leave the
// server without its token, so only an error can say which document it is: the
// stage converts a description of it to a number, and the server quotes that.
func refuseKeyStage() bson.D {
	id := bson.M{"$convert": bson.M{"input": "$documentKey._id", "to": "string", "onError": "", "onNull": ""}}
	document := bson.M{"$concat": bson.A{`<<collection "`, "$ns.coll", `" has a document whose _id begins "`, bson.M{"$substrCP": bson.A{id, 0, 40}}, `">>`}}
	oversize := bson.M{"$gt": bson.A{bson.M{"$bsonSize": "$documentKey"}, mostKeyBytes}}
	return bson.D{{Key: "$match", Value: bson.M{"$expr": bson.M{"$cond": bson.A{oversize, bson.M{"$toDouble": document}, true}}}}}
}

var quotedDocument = regexp.MustCompile(`(?s)<<(.*)>>`)

// checkOmitted refuses a change that lacks what the mode must show. In the other
// cases a lookup stands in for what is left out.
func checkOmitted(c *change, mode cdc.DocumentMode) error {
	var needed omission
	switch mode {
	case cdc.UpdateLookup:
	case cdc.PartialUpdate:
		needed = omittedDescription
	case cdc.Images:
		needed = omittedDocument | omittedBefore
	case cdc.ChangeEvent:
		needed = omittedDescription | omittedDocument | omittedBefore
	}
	if c.omitted&needed == 0 {
		return nil
	}
	key, err := extjson.AppendDocument(nil, c.Key, extjson.Canonical)
	if err != nil {
		return err
	}
	return fmt.Errorf("the %s of document %.1000s in collection %q is larger than the 16 MB that MongoDB can send, and document_mode: %s needs all of it. "+
		"The position is kept. To get past it, run with document_mode: %s until the input has caught up; updates arrive as whole documents meanwhile",
		c.Operation, key, c.Namespace.Collection, mode, cdc.UpdateLookup)
}

// explainTooLarge describes an event that not even trimStage gets through.
func explainTooLarge(after cdc.Position, err error) error {
	const wayPast = "run mongocdc checkpoint reset and start with stream_snapshot: true, which does not recover the deletes made since"
	since := after.Time().Format(time.RFC3339)
	if quoted := quotedDocument.FindStringSubmatch(err.Error()); quoted != nil && !tooLarge(err) {
		return fmt.Errorf("%s, and MongoDB cannot send a change of it, since its key exceeds 3 MiB. To get past it, remove that document, %s %s", quoted[1], wayPast, since)
	}
	return fmt.Errorf("a change is larger than the 16 MB that MongoDB can send, and a sharded cluster before 6.0 cannot leave a part out. To get past it, %s %s: %w", wayPast, since, err)
}
