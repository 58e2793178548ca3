package main

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// output is a batch output that calls itself.
type output func(context.Context, service.MessageBatch) error

func (output) Connect(context.Context) error { return nil }
func (output) Close(context.Context) error   { return nil }
func (o output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	return o(ctx, batch)
}

func registerOutputs(w *stopwatch) {
	register := func(name string, maxInFlight int, o output) {
		service.MustRegisterBatchOutput(name, service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			return o, service.BatchPolicy{}, maxInFlight, nil
		})
	}
	register("slow", 64, func(context.Context, service.MessageBatch) error {
		time.Sleep(5 * time.Millisecond)
		return nil
	})
	register("blocked", 64, func(ctx context.Context, _ service.MessageBatch) error {
		<-ctx.Done()
		return ctx.Err()
	})
	register("arrivals", 1, w.noteArrivals)
}

// noteArrivals records when each change came, by the revision that its write set.
func (w *stopwatch) noteArrivals(_ context.Context, batch service.MessageBatch) error {
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, msg := range batch {
		if operation, _ := msg.MetaGet("operation"); operation == "read" || operation == "delete" {
			continue
		}
		body, err := msg.AsBytes()
		if err != nil {
			return err
		}
		_, rest, _ := bytes.Cut(body, []byte(`"revision":{"$numberInt":"`))
		digits, _, _ := bytes.Cut(rest, []byte(`"`))
		revision, err := strconv.ParseInt(string(digits), 10, 64)
		if err != nil {
			return err
		}
		w.arrivals[revision] = now
	}
	return nil
}
