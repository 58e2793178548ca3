package input

import (
	"context"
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
	for i, m := range send.Messages {
		batch[i] = build(m)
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

// build returns a new Benthos message, which a pipeline is free to change.
func build(m *cdc.Message) *service.Message {
	msg := service.NewMessage(m.Body)
	for _, entry := range m.Metadata {
		msg.MetaSetMut(entry.Key, entry.Value)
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
