package harness

import (
	"fmt"
	"strings"
)

// Message is a message as the sink received it.
type Message struct {
	Body string
	// Meta holds the metadata whose values are strings, and any other value
	// but the schema as text, such as "true".
	Meta map[string]string
	// Schema is the metadata "schema", or nil.
	Schema any
}

func newMessage(body []byte, meta map[string]any) Message {
	m := Message{Body: string(body), Meta: make(map[string]string, len(meta))}
	for key, value := range meta {
		if key == "schema" {
			m.Schema = value
		} else {
			m.Meta[key] = fmt.Sprint(value)
		}
	}
	return m
}

// Operation returns the metadata "operation".
func (m Message) Operation() string { return m.Meta["operation"] }

// Collection returns the metadata "collection".
func (m Message) Collection() string { return m.Meta["collection"] }

// Key returns the metadata "document_key".
func (m Message) Key() string { return m.Meta["document_key"] }

// String gives the operation, the collection and the start of the body.
func (m Message) String() string {
	return fmt.Sprintf("%s %s %.300s", m.Operation(), m.Collection(), m.Body)
}

// Messages is a list of messages, in order.
type Messages []Message

// Where returns the messages whose metadata key has that value.
func (ms Messages) Where(key, value string) Messages {
	var matches Messages
	for _, m := range ms {
		if m.Meta[key] == value {
			matches = append(matches, m)
		}
	}
	return matches
}

// Meta returns each message's value for a metadata key.
func (ms Messages) Meta(key string) []string {
	return ms.each(func(m Message) string { return m.Meta[key] })
}

// Bodies returns each message's body.
func (ms Messages) Bodies() []string {
	return ms.each(func(m Message) string { return m.Body })
}

// String gives the number of messages and the last few.
func (ms Messages) String() string {
	last := ms[max(0, len(ms)-10):].each(Message.String)
	return fmt.Sprintf("%d messages, ending with:\n%s", len(ms), strings.Join(last, "\n"))
}

func (ms Messages) each(text func(Message) string) []string {
	texts := make([]string, len(ms))
	for i, m := range ms {
		texts[i] = text(m)
	}
	return texts
}
