package sim_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// sink is the model of an output and its destination. It applies each batch in
// order, and batches in any order.
type sink struct {
	w *world
	// rows is by collection and then by document_key.
	rows map[string]map[string]row
	seen map[string]bool // by event_id
	// held are sent and not yet written.
	held []*batch
	sent int
}

type row struct {
	body string
	at   cdc.Time
}

type batch struct {
	engine.Send
	number int
	from   *process
}

func newSink(w *world) *sink {
	return &sink{w: w, rows: map[string]map[string]row{}, seen: map[string]bool{}}
}

func (s *sink) receive(p *process, c engine.Send) {
	s.sent++
	b := &batch{Send: c, number: s.sent, from: p}
	s.held = append(s.held, b)
	if s.w.trace != nil {
		s.w.tracef("batch %d: %s", b.number, describe(c.Messages))
	}
	s.w.later(writing, func() {
		failed := map[int]error{}
		// Without ordering, only an output that takes everything in order is right.
		orderly := s.w.setup.ordering == engine.OrderNone
		if !orderly && s.w.fault("rejected message", 15) {
			failed[s.w.pick(len(c.Messages))] = errInjected
		} else if !orderly && s.w.fault("rejected batch", 15) {
			for i := range c.Messages {
				failed[i] = errInjected
			}
		}
		s.write(b, failed)
	})
}

// write applies the messages of a held batch that do not fail, and acks it.
func (s *sink) write(b *batch, failed map[int]error) {
	at := slices.Index(s.held, b)
	if at < 0 {
		return
	}
	s.held = slices.Delete(s.held, at, at+1)
	for i, m := range b.Messages {
		if failed[i] == nil {
			s.apply(m)
		}
	}
	var results []cdc.Result
	if len(failed) > 0 || s.w.setup.ordering != engine.OrderNone && s.w.fault("lost ack", 40) {
		results = cdc.Failure(len(b.Messages), errInjected, failed)
	}
	s.w.later(acking, func() { b.from.ack(b.Send, results) })
}

func (s *sink) abandon() {
	for _, b := range s.held {
		for _, m := range b.Messages[:s.w.pick(len(b.Messages)+1)] {
			s.apply(m)
		}
	}
	s.held = nil
}

func (s *sink) apply(m *cdc.Message) {
	s.w.checks.arrived(s.w, m)
	if s.w.setup.sink == skipsRepeats && s.seen[m.EventID] {
		return
	}
	s.seen[m.EventID] = true
	name := m.Namespace.Collection
	switch {
	case m.Key == "" && s.w.setup.sink == followsControlEvents:
		s.control(m)
	case m.Key == "" || m.Missing:
	case m.Operation == "delete":
		delete(s.rows[name], m.Key)
	default:
		if s.rows[name] == nil {
			s.rows[name] = map[string]row{}
		}
		s.rows[name][m.Key] = row{body: string(m.Body), at: timeOf(m.Time)}
	}
}

// applyLate keeps a row's later time, as docs/recovery.md asks. The input needs that
// only for a former holder's messages, so apply does without.
func (s *sink) applyLate(m *cdc.Message) {
	before := s.rows[m.Namespace.Collection][m.Key]
	s.apply(m)
	if r, exists := s.rows[m.Namespace.Collection][m.Key]; exists {
		s.rows[m.Namespace.Collection][m.Key] = row{body: r.body, at: cdc.Later(r.at, before.at)}
	}
}

// control follows the rules of docs/recovery.md.
func (s *sink) control(m *cdc.Message) {
	var event struct {
		From      cdc.Name
		Complete  bool
		StartedAt json.RawMessage `json:"started_at"`
	}
	s.w.require(json.Unmarshal(m.Body, &event) == nil, "a control event is not JSON: %s", m.Body)
	switch name := m.Namespace.Collection; {
	case m.Operation == "drop":
		delete(s.rows, name)
	case m.Operation == "rename":
		delete(s.rows, event.From.Collection)
	case m.Operation == "snapshot_end" && event.Complete:
		started := timeOf(string(event.StartedAt))
		maps.DeleteFunc(s.rows[name], func(_ string, r row) bool { return r.at.Before(started) })
	}
}

func timeOf(text string) (t cdc.Time) {
	if _, err := fmt.Sscanf(text, `{"$timestamp":{"t":%d,"i":%d}}`, &t.T, &t.I); err != nil {
		panic(err)
	}
	return t
}

func parse(extJSON string) (doc cdc.Document) {
	if err := bson.UnmarshalExtJSON([]byte(extJSON), false, &doc); err != nil {
		panic(err)
	}
	return doc
}

// describe writes messages as the scripts show them.
func describe(messages []*cdc.Message) string {
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i] = strings.TrimSpace(m.Operation + " " + m.Namespace.Collection)
		if m.Key != "" {
			texts[i] += " " + strings.ReplaceAll(string(m.Body), `"`, "")
		}
		if m.Missing {
			texts[i] += " missing"
		}
	}
	return strings.Join(texts, ", ")
}
