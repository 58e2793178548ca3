package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

const maxUserBytes = 1024

var (
	errNotCanonical = errors.New("the change is not in canonical Extended JSON, the one mode that keeps every type: set json_marshal_mode: canonical on the input")
	errNotAChange   = errors.New("the message is not a change event: set document_mode: change_event on the input")
	// errDerived is for the delete and the insert with which mongodb_cdc follows a
	// change of an _id's type, such as 7 to 7.0. Nobody made them, and the change
	// itself has its record, in the one trail that both _ids share.
	errDerived = errors.New("the message is derived from another change, and has no record")

	operations = []string{opRead, opInsert, opUpdate, opReplace, opDelete}
)

// recorder makes records of messages.
type recorder struct {
	userPath     []string // nil if there is no user field
	keepDocument []string // operations
}

// record returns a record that may refer to the spare capacity of scratch.
func (rc recorder) record(msg *service.Message, scratch []byte) (record, error) {
	body, err := msg.AsBytes()
	if err != nil {
		return record{}, err
	}
	eventID, _ := msg.MetaGet("event_id")
	if operation, _ := msg.MetaGet("operation"); cdc.IsControl(operation) {
		return controlRecord(msg, operation, eventID, body), nil
	}
	event, err := extjson.ParseCanonical(scratch, body)
	switch {
	case errors.Is(err, extjson.ErrNotObject):
		return record{}, errNotAChange
	case errors.Is(err, extjson.ErrBareNumber):
		return record{}, errNotCanonical
	case err != nil:
		return record{}, fmt.Errorf("cannot read the message: %w", err)
	}
	_, copied := msg.MetaGet("snapshot_reason")
	return rc.changeRecord(event, eventID, copied)
}

// controlRecord keeps a drop or a gap on record, though no trail lists it.
func controlRecord(msg *service.Message, operation, eventID string, body []byte) record {
	if eventID == "" {
		eventID = fmt.Sprintf("%s-%x", operation, digestOf(body))
	}
	r := record{ID: idOfEvent(eventID), FormatVersion: formatVersion, OperationType: operation, Timestamp: time.Now(), Description: string(body)}
	r.Database, _ = msg.MetaGet("database")
	r.Collection, _ = msg.MetaGet("collection")
	return r
}

func idOfEvent(eventID string) bson.Raw {
	return bson.Raw(bsoncore.NewDocumentBuilder().AppendString("eventId", eventID).Build())
}

func (rc recorder) changeRecord(event bson.Raw, eventID string, copied bool) (record, error) {
	r := record{FormatVersion: formatVersion, Content: content{
		DocumentKey:       subdocument(event, "documentKey"),
		UpdateDescription: subdocument(event, "updateDescription"),
	}}
	r.OperationType, _ = event.Lookup("operationType").StringValueOK()
	r.Database, _ = event.Lookup("ns", "db").StringValueOK()
	r.Collection, _ = event.Lookup("ns", "coll").StringValueOK()
	id := r.Content.DocumentKey.Lookup("_id")
	var timed bool
	r.ClusterTime.T, r.ClusterTime.I, timed = event.Lookup("clusterTime").TimestampOK()
	if !slices.Contains(operations, r.OperationType) || id.IsZero() || !timed {
		return r, errNotAChange
	}

	r.Timestamp = cdc.WallTime(r.ClusterTime)
	if wall := event.Lookup("wallTime"); wall.Type == bson.TypeDateTime {
		r.Timestamp = wall.Time()
	} else if !wall.IsZero() {
		return r, errNotCanonical
	}

	token, _ := event.Lookup("_id", "_data").StringValueOK()
	if copied || r.OperationType == opRead {
		token = ""
	}
	switch {
	case token != "" && token == eventID: // the event id stands in where there is no token
		return r, errDerived
	case len(token) > maxKeyBytes:
		r.ID = idOfEvent(fmt.Sprintf("%x", digestOf([]byte(token))))
	case token != "":
		r.ID = subdocument(event, "_id")
	case eventID != "":
		r.ID = idOfEvent(eventID)
	default:
		return r, errors.New("the change has no resume token and no event_id metadata: keep what mongodb_cdc sets")
	}

	document := subdocument(event, "fullDocument")
	before := subdocument(event, "fullDocumentBeforeChange")
	var edits []edit
	groups := []string{everyField}
	// MongoDB does not mark a looked-up document. But mongodb_cdc, known by its
	// event_id, brings a pre-image only in the modes that never look one up.
	exact := r.OperationType != opUpdate || before != nil && eventID != ""
	switch r.OperationType {
	case opUpdate:
		edits = editsOf(r.Content.UpdateDescription)
		groups = groupsOf(edits)
	case opDelete:
		document = before
	}
	if rc.keeps(r.OperationType) && document != nil {
		r.Content.FullDocument, r.LookedUp = document, !exact
	}
	// A pre-image and a read name whoever last edited the document, not this change's author.
	if !exact || r.OperationType == opDelete || r.OperationType == opRead {
		document = nil
	}
	r.User = rc.user(document, edits)

	idDigest := valueDigest(id)
	r.Trail = &trailKeys{
		ID:     idDigest[:],
		Origin: origin{r.Database, r.Collection, shardDigest(r.Content.DocumentKey)}.encode(),
		Groups: groups,
		Order:  orderOf(r.ClusterTime, token, r.ID),
	}
	return r, nil
}

// keeps treats a read as an insert: it is of no use without its document.
func (rc recorder) keeps(operation string) bool {
	if operation == opRead {
		operation = opInsert
	}
	return slices.Contains(rc.keepDocument, operation)
}

// user reads the user from the document as the change left it, or else from its edits.
func (rc recorder) user(after bson.Raw, edits []edit) string {
	if rc.userPath == nil {
		return ""
	}
	value := effectOfEdits(edits, rc.userPath).value
	if after != nil {
		value = after.Lookup(rc.userPath...)
	}
	if value.IsZero() || value.Type == bson.TypeNull {
		return ""
	}
	text, isString := value.StringValueOK()
	if !isString {
		encoded, _ := extjson.AppendValue(nil, value, extjson.Plain) // ParseCanonical made the value
		if text = string(encoded); encoded[0] == '"' {
			_ = json.Unmarshal(encoded, &text) // AppendValue writes valid JSON
		}
	}
	return strings.ToValidUTF8(text[:min(len(text), maxUserBytes)], "")
}
