// Package render gives changes, copied documents and control events the bodies
// and metadata that users see. It is where excluded fields are removed and
// schemas are widened; it knows nothing of delivery.
package render

import "github.com/redpanda-data/benthos/v4/public/service"

// Message is an encoded message. It never changes, so it can be sent again.
type Message struct {
	Operation  string
	Collection string
	EventID    string
	// Document is equal for the messages of one _id in one collection, also where
	// its type differs, as between long 7 and int 7.
	Document uint64
	// Key is equal for those of them that have the same document_key.
	Key uint64
	// Whole says that the message gives the entire state under that key.
	Whole bool
	// Resume says where to go on after this message: the position of a change,
	// unless it has none of its own, or the _id bound of a read.
	Resume string

	body                           []byte
	time, key, transaction, before string
	missing                        bool
	shared                         *shared
}

// shared is the metadata that runs of messages have in common, already boxed
// so that setting it allocates nothing. A nil value is left out.
type shared struct {
	operation, database, collection, reason, schema any
}

// Build returns a new Benthos message, which a pipeline is free to change.
func (m *Message) Build() *service.Message {
	msg := service.NewMessage(m.body)
	set := func(key string, value any) {
		if value != nil {
			msg.MetaSetMut(key, value)
		}
	}
	setText := func(key, value string) {
		if value != "" {
			msg.MetaSetMut(key, value)
		}
	}
	set("operation", m.shared.operation)
	set("database", m.shared.database)
	set("collection", m.shared.collection)
	set("snapshot_reason", m.shared.reason)
	set("schema", m.shared.schema)
	setText("operation_time", m.time)
	setText("event_id", m.EventID)
	setText("document_key", m.key)
	setText("transaction_id", m.transaction)
	setText("document_before", m.before)
	if m.missing {
		set("document_missing", "true")
	}
	return msg
}
