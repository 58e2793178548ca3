package acks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

const poison = "m21"

var errPoison = errors.New("poison")

// sender is an input that keeps one batch in flight, and sends what is Unknown again.
type sender struct {
	idle     chan struct{}
	waiting  []string
	limits   map[string]int
	rejected []string
}

func (*sender) Connect(context.Context) error { return nil }

func (*sender) Close(context.Context) error { return nil }

func (s *sender) ReadBatch(context.Context) (service.MessageBatch, service.AckFunc, error) {
	<-s.idle
	if len(s.waiting) == 0 {
		return nil, nil, service.ErrEndOfInput
	}
	var batch service.MessageBatch
	limit := len(s.waiting)
	for _, body := range s.waiting {
		if limit = min(limit, s.limits[body]); len(batch) >= limit {
			break
		}
		batch = append(batch, service.NewMessage([]byte(body)))
	}
	sent := acks.Track(batch)
	return batch, func(_ context.Context, err error) error {
		var again []string
		for i, result := range sent.Results(err) {
			switch body := s.waiting[i]; result.Verdict {
			case cdc.Unknown:
				again, s.limits[body] = append(again, body), result.BatchLimit
			case cdc.Rejected:
				s.rejected = append(s.rejected, body)
			case cdc.Delivered:
			}
		}
		s.waiting = append(again, s.waiting[len(batch):]...)
		s.idle <- struct{}{}
		return nil
	}, nil
}

// sink is an output that refuses the poison: by name, or else with its whole batch.
type sink struct {
	atomic bool
	mu     sync.Mutex
	got    map[string]int
}

func (*sink) Connect(context.Context) error { return nil }

func (*sink) Close(context.Context) error { return nil }

func (s *sink) WriteBatch(_ context.Context, batch service.MessageBatch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := make([]error, len(batch))
	var taken []string
	for i, msg := range batch {
		body, _ := msg.AsBytes()
		if lines := strings.Fields(string(body)); slices.Contains(lines, poison) {
			errs[i] = errPoison
		} else {
			taken = append(taken, lines...)
		}
	}
	if s.atomic && slices.Contains(errs, errPoison) {
		return errPoison
	}
	for _, body := range taken {
		s.got[body]++
	}
	return acks.Error(batch, errs)
}

func TestEveryOutputGetsAllButThePoison(t *testing.T) {
	const archive = "{archive: {format: lines}}"
	for name, c := range map[string]struct {
		yaml       string
		mostCopies int
	}{
		"an output that names it":  {"output: {naming: {}}", 2},
		"one that rejects a batch": {"output: {atomic: {}}", 1},
		"fan_out_fail_fast":        {"output: {broker: {pattern: fan_out_fail_fast, outputs: [{naming: {}}, {atomic: {}}]}}", 6},
		"its sequential twin":      {"output: {broker: {pattern: fan_out_sequential_fail_fast, outputs: [{naming: {}}, {atomic: {}}]}}", 2},
		"a batching policy":        {"output: {broker: {pattern: greedy, batching: {period: 1ms}, outputs: [{naming: {}}]}}", 6},
		"an archive":               {"output: {naming: {}, processors: [" + archive + "]}", 1},
		"an archive of each split": {"output: {naming: {}, processors: [{split: {size: 8}}, " + archive + "]}", 6},
		"a filter":                 {`output: {naming: {}, processors: [{mapping: 'root = if content() == "filtered" { deleted() }'}]}`, 2},
		"a switch":                 {`output: {switch: {cases: [{continue: true, output: {naming: {}}}, {output: {atomic: {}}}]}}`, 6},
		"a fallback of an archive": {"output: {fallback: [{naming: {}, processors: [" + archive + "]}, {naming: {}}]}", 2},
		"reject_errored":           {`output: {reject_errored: {atomic: {}}, processors: [{mapping: 'root = if content() == "m21" { throw("no") }'}]}`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			in := &sender{idle: make(chan struct{}, 1), waiting: []string{"filtered"}, limits: map[string]int{"filtered": 32}}
			in.idle <- struct{}{}
			for i := 1; i < 32; i++ {
				body := fmt.Sprint("m", i)
				in.waiting, in.limits[body] = append(in.waiting, body), 32
			}
			good := slices.DeleteFunc(slices.Clone(in.waiting[1:]), func(body string) bool { return body == poison })

			env := service.NewEnvironment()
			require.NoError(t, env.RegisterBatchInput("sender", service.NewConfigSpec(),
				func(*service.ParsedConfig, *service.Resources) (service.BatchInput, error) { return in, nil }))
			sinks := map[string]*sink{}
			for _, kind := range []string{"naming", "atomic"} {
				require.NoError(t, env.RegisterBatchOutput(kind, service.NewConfigSpec(),
					func(*service.ParsedConfig, *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
						if sinks[kind] == nil {
							sinks[kind] = &sink{atomic: kind == "atomic", got: map[string]int{}}
						}
						return sinks[kind], service.BatchPolicy{}, 1, nil
					}))
			}
			builder := env.NewStreamBuilder()
			require.NoError(t, builder.SetYAML("logger: {level: none}\ninput: {sender: {}}\n"+c.yaml))
			stream, err := builder.Build()
			require.NoError(t, err)
			require.NoError(t, stream.Run(t.Context()))

			require.Equal(t, []string{poison}, in.rejected)
			require.NotEmpty(t, sinks)
			for kind, s := range sinks {
				for _, body := range good {
					require.Positive(t, s.got[body], "%s lacks %s", kind, body)
					require.LessOrEqual(t, s.got[body], c.mostCopies, "copies of %s in %s", body, kind)
				}
			}
		})
	}
}

func TestAMessageKeepsItsOwnError(t *testing.T) {
	batch := service.MessageBatch{service.NewMessage(nil), service.NewMessage(nil), service.NewMessage(nil)}
	sent := acks.Track(batch)
	first, second := errors.New("first"), errors.New("second")
	results := sent.Results(acks.Error(batch, []error{nil, first, second}))

	require.ErrorIs(t, results[0].Err, first)
	require.Equal(t, 2, results[0].BatchLimit)
	require.Equal(t, []cdc.Result{{Err: first, BatchLimit: 1}, {Err: second, BatchLimit: 1}}, results[1:])
}
