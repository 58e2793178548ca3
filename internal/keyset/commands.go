package keyset

import (
	"context"
	"errors"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// The engine's commands on the log, for the input and the simulation alike.

// Recall opens the log.
func (l *Log) Recall(ctx context.Context, c engine.Recall) engine.Remembered {
	if c.Keys.Status == checkpoint.NoKeys {
		_, _, err := l.get(ctx, l.tailKey(0))
		_, _, other := l.get(ctx, l.tailKey(1))
		return engine.Remembered{Log: engine.KeyLog{Discarded: err == nil || other == nil}, Err: l.remove(ctx)}
	}
	end, whole, err := l.find(ctx, c.Keys)
	return engine.Remembered{Log: engine.KeyLog{End: end, Damaged: !whole}, Err: err}
}

// Remember stores the keys of some messages.
func (l *Log) Remember(ctx context.Context, c engine.Remember) engine.Remembered {
	keys := make([]namedKey, len(c.Messages))
	for i, m := range c.Messages {
		keys[i] = namedKey{Namespace: m.Namespace, BSON: m.RawKey}
	}
	end, tooLong, err := l.add(ctx, keys)
	return engine.Remembered{Log: engine.KeyLog{End: end, TooLong: tooLong > 0}, Err: err}
}

// Tend carries out a command of upkeep, and returns the event that answers it.
func (l *Log) Tend(ctx context.Context, src Source, command engine.Upkeep) (engine.Event, error) {
	var (
		tended engine.KeysTended
		err    error
	)
	switch c := command.(type) {
	case engine.ListSourceKeys:
		listed, err := l.list(ctx, src, c.Limit)
		listed.Task = c.Task
		return listed, err
	case engine.CarryKeys:
		tended, err = l.carry(ctx, c.First, c.Last, c.Keeps, c.Limit)
	case engine.VerifyKeys:
		if err = l.verify(ctx, c.First, c.Last); errors.Is(err, errDamaged) {
			tended.Log.Damaged, err = true, nil
		}
	case engine.TrimKeys:
		err = l.trim(ctx, c.Oldest, c.First)
	}
	tended.Task = command.UpkeepTask()
	return tended, err
}

// Sweep returns the function that answers each Next of a sweep.
func (l *Log) Sweep(src Source, c engine.SweepKeys) func(context.Context, engine.Next) (engine.KeysChecked, error) {
	s := l.newSweep(src, c.First, c.Last, c.Collections, c.PageBytes)
	return func(ctx context.Context, next engine.Next) (engine.KeysChecked, error) {
		checked, err := s.next(ctx, next.After)
		checked.Task = c.Task
		return checked, err
	}
}
