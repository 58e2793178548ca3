package mongodest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/replica"
)

const (
	codeDuplicateKey = 11000
	largestDocument  = 16 << 20
)

// write is a change as the driver takes it.
type write struct {
	model mongo.WriteModel
	key   bson.Raw
	// result is where its error goes.
	result *error
}

// Write deletes first. Two keys may name one stored document, as {_id: 7} does
// as a long and as an int, or with and without a shard key; if one of them is
// deleted and the other set, the document exists.
func (d *destination) Write(ctx context.Context, table replica.Table, changes []replica.Change) []error {
	if err := d.checkNotCaptured(ctx, table); err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	errs := make([]error, len(changes))
	var deletes, upserts []write
	for i, c := range changes {
		w, err := newWrite(c.Row, &errs[i])
		switch {
		case err != nil:
			errs[i] = replica.RowError{Err: err}
		case c.Body == nil:
			deletes = append(deletes, w)
		default:
			upserts = append(upserts, w)
		}
	}
	coll := d.collection(table)
	if err := send(ctx, coll, deletes); err != nil {
		return slices.Repeat([]error{err}, len(changes))
	}
	if send(ctx, coll, upserts) == nil {
		d.displace(ctx, coll, upserts)
	}
	return errs
}

// send sets the result of each write, and also returns an error that is not a single write's.
func send(ctx context.Context, coll *mongo.Collection, writes []write) error {
	if len(writes) == 0 {
		return nil
	}
	models := make([]mongo.WriteModel, len(writes))
	for i, w := range writes {
		models[i] = w.model
	}
	_, err := coll.BulkWrite(ctx, models, options.BulkWrite().SetOrdered(false))
	refusals, ok := errors.AsType[mongo.BulkWriteException](err)
	if ok && refusals.WriteConcernError == nil && len(refusals.WriteErrors) > 0 {
		err = nil
	}
	for _, w := range writes {
		*w.result = err
	}
	for _, refusal := range refusals.WriteErrors {
		// Its Details would quote the document.
		*writes[refusal.Index].result = replica.RowError{Err: mongo.WriteError{Code: refusal.Code, Message: refusal.Message}}
	}
	return err
}

// displace retries each upsert whose _id is held under another shard key, after
// deleting that document. A replay of a document that has since moved does
// this, and would otherwise fail for ever. So do two documents that share an _id
// on different shards, which only a destination that is sharded alike can hold.
func (d *destination) displace(ctx context.Context, coll *mongo.Collection, upserts []write) {
	for _, w := range upserts {
		if *w.result == nil || len(cdc.FieldNames(w.key)) == 1 {
			continue
		}
		refusal, _ := errors.AsType[mongo.WriteError](*w.result)
		if refusal.Code != codeDuplicateKey || !strings.Contains(refusal.Message, " index: _id_ ") {
			continue
		}
		if _, *w.result = coll.DeleteMany(ctx, filter(cdc.AppendIDKey(nil, cdc.ID(w.key)), false)); *w.result != nil {
			continue
		}
		_ = send(ctx, coll, []write{w}) // sets w.result
		d.displaced.Incr(1)
		d.resources.Logger().Warnf("Document %v of collection %q has displaced one with the same _id and another shard key. "+
			"If the source has both, which mongocdc verify shows, shard the destination as the source is", w.key, coll.Name())
	}
}

func parseKey(text string) (bson.Raw, error) {
	var key bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), true, &key); err != nil || cdc.ID(key).IsZero() {
		return nil, errors.New("its document_key is not canonical Extended JSON with an _id")
	}
	return key, nil
}

func newWrite(row replica.Row, result *error) (w write, err error) {
	w.result = result
	if row.Body == nil {
		if w.key, err = parseKey(row.Key); err == nil {
			w.model = mongo.NewDeleteOneModel().SetFilter(filter(w.key, true))
		}
		return w, err
	}
	var doc bson.Raw
	if doc, w.key, err = parseRow(row); err != nil {
		return w, err
	}
	if isReplacement(doc) {
		w.model = mongo.NewReplaceOneModel().SetFilter(filter(w.key, false)).SetReplacement(doc).SetUpsert(true)
	} else {
		literal := bson.A{bson.M{"$replaceWith": bson.M{"$literal": doc}}}
		w.model = mongo.NewUpdateOneModel().SetFilter(filter(w.key, false)).SetUpdate(literal).SetUpsert(true)
	}
	return w, nil
}

func parseRow(row replica.Row) (doc, key bson.Raw, err error) {
	if doc, err = parseBody(row.Body); err == nil {
		key, err = keyOf(doc, row.Key)
	}
	return doc, key, err
}

// keyOf parses a document's key, unless it is plainly its _id, which is far cheaper to check.
func keyOf(doc bson.Raw, text string) (bson.Raw, error) {
	key := bson.Raw(cdc.AppendIDKey(nil, cdc.ID(doc)))
	if own, err := replica.KeyText(key); err == nil && own == text {
		return key, nil
	}
	key, err := parseKey(text)
	if err == nil && !cdc.SameValue(cdc.ID(key), cdc.ID(doc)) {
		err = errors.New("its body lacks the _id of its document_key: set json_marshal_mode to bson or canonical, and let no processor change _id")
	}
	return key, err
}

func parseBody(body []byte) (doc bson.Raw, err error) {
	if replica.IsBSON(body) {
		doc, err = body, bson.Raw(body).Validate()
	} else if err = bson.UnmarshalExtJSON(body, true, &doc); err == nil && bytes.Contains(body, []byte(`"NaN"`)) {
		usualNaNs(doc)
	}
	if err != nil {
		return nil, fmt.Errorf("its body is neither BSON nor canonical Extended JSON (%w): set json_marshal_mode to bson", err)
	}
	if len(doc) > largestDocument {
		return nil, fmt.Errorf("it has %d bytes, and MongoDB stores at most %d", len(doc), largestDocument)
	}
	return doc, nil
}

// usualNaNs gives each NaN the bits that MongoDB and most drivers write. JSON keeps none, and Go's are others.
func usualNaNs(doc bson.Raw) {
	for _, value := range cdc.Fields(doc) {
		if number, ok := value.DoubleOK(); ok && math.IsNaN(number) {
			binary.LittleEndian.PutUint64(value.Value, 0x7ff8<<48)
		} else if value.Type == bson.TypeEmbeddedDocument || value.Type == bson.TypeArray {
			usualNaNs(value.Value)
		}
	}
}

// isReplacement reports whether a replacement would store doc as it is. It takes
// a name that begins with $ for an operator, and fills in an empty timestamp.
func isReplacement(doc bson.Raw) bool {
	for name, value := range cdc.Fields(doc) {
		t, i, isTimestamp := value.TimestampOK()
		if len(name) > 0 && name[0] == '$' || isTimestamp && t == 0 && i == 0 {
			return false
		}
	}
	return true
}

// filter matches a key. $eq keeps a value from being read as an operator or a
// pattern. With exact, a number must also have its type, since long 7 and int 7 are two keys.
func filter(key bson.Raw, exact bool) bson.Raw {
	start, dst := bsoncore.AppendDocumentStart(make([]byte, 0, len(key)+32))
	for name, value := range cdc.Fields(key) {
		typed := exact && value.IsNumber()
		if !typed && value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeRegex {
			dst = cdc.AppendField(dst, string(name), value)
			continue
		}
		var inner int32
		inner, dst = bsoncore.AppendDocumentElementStart(dst, string(name))
		dst = cdc.AppendField(dst, "$eq", value)
		if typed {
			dst = bsoncore.AppendInt32Element(dst, "$type", int32(value.Type))
		}
		dst = cdc.EndDocument(dst, inner)
	}
	return cdc.EndDocument(dst, start)
}
