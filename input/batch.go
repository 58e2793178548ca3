package input

import (
	"context"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// dispatch builds a batch and its ack function. reading ends when the pipeline
// begins to shut down.
func (l *loop) dispatch(reading context.Context, send engine.Send) (service.MessageBatch, service.AckFunc) {
	batch := make(service.MessageBatch, len(send.Messages))
	widest := widestSchemas(send.Messages)
	var kind *cdc.Kind
	var schema *cdc.Schema
	for i, m := range send.Messages {
		if m.Kind != kind {
			kind, schema = m.Kind, widest.of(m.Kind)
		}
		batch[i] = build(m, schema)
	}
	sent := acks.Track(batch)
	var once sync.Once
	return batch, func(_ context.Context, err error) error {
		once.Do(func() {
			acked := engine.Acked{Batch: send.Batch}
			if err != nil {
				acked.Results = sent.Results(err)
			}
			if err != nil && reading.Err() != nil {
				// During shutdown a rejection may be no verdict on the message.
				acked.Results[0].Verdict = cdc.Unknown
			}
			l.post(acked)
		})
		return nil
	}
}

// batchSchemas holds the latest schema of each lineage in a batch, by collection.
// All the messages of that lineage fit it, so it can serve them all.
type batchSchemas map[cdc.Namespace][]*cdc.Schema

func widestSchemas(messages []*cdc.Message) batchSchemas {
	all := batchSchemas{}
	var last *cdc.Schema
	for _, m := range messages {
		if m.Schema == nil || m.Schema == last {
			continue
		}
		last = m.Schema
		known := all[m.Namespace]
		if i := indexOfLineage(known, last); i < 0 {
			all[m.Namespace] = append(known, last)
		} else if last.Version > known[i].Version {
			known[i] = last
		}
	}
	return all
}

func (all batchSchemas) of(kind *cdc.Kind) *cdc.Schema {
	switch known := all[kind.Namespace]; {
	case len(known) == 0:
		return nil
	case kind.Schema == nil: // it came before any document, so its body is none
		return known[0]
	default:
		return known[indexOfLineage(known, kind.Schema)]
	}
}

func indexOfLineage(schemas []*cdc.Schema, of *cdc.Schema) int {
	return slices.IndexFunc(schemas, func(s *cdc.Schema) bool { return s.Lineage == of.Lineage })
}

// build returns a new Benthos message, which a pipeline is free to change.
func build(m *cdc.Message, schema *cdc.Schema) *service.Message {
	msg := service.NewMessage(m.Body)
	for _, entry := range m.Metadata {
		msg.MetaSetMut(entry.Key, entry.Value)
	}
	if schema != nil {
		msg.MetaSetMut("schema", schema.Value)
	}
	set := func(key, value string) {
		if value != "" {
			msg.MetaSetMut(key, value)
		}
	}
	set("operation_time", m.Time)
	set("event_id", m.EventID)
	set("document_key", m.Key)
	set("transaction_id", m.Transaction)
	set("document_before", m.Before)
	if m.Missing {
		set("document_missing", "true")
	}
	return msg
}
