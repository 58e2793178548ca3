package input

import (
	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/keyset"
	"github.com/mongocdc/mongocdc/internal/knownkeys"
)

// keys carries out the commands on remembered and known keys.
type keys struct {
	// cache has a write queue of its own, so that no key waits behind a checkpoint.
	cache checkpoint.Cache
	log   *keyset.Log
}

func (k *keys) carryOut(l *loop, command engine.Command) {
	src := l.source.current.Load()
	switch c := command.(type) {
	case engine.Recall:
		k.log = keyset.New(k.cache, l.conf.Checkpoint.Key)
		l.workers.Go(func() { l.post(k.log.Recall(l.ctx, c)) })
	case engine.Remember:
		l.workers.Go(func() { l.post(k.log.Remember(l.ctx, c)) })
	case engine.Upkeep:
		l.begin(c.UpkeepTask(), func(t *task) error {
			event, err := k.log.Tend(t.ctx, src, c)
			if err == nil {
				t.post(event)
			}
			return err
		})
	case engine.SweepKeys:
		l.begin(c.Task, func(t *task) error {
			step := k.log.Sweep(src, c)
			next, err := t.give(engine.KeysListed{Task: c.Task})
			for err == nil {
				var checked engine.KeysChecked
				if checked, err = step(t.ctx, next); err == nil {
					next, err = t.give(checked)
				}
			}
			return err
		})
	case engine.CheckKnownKeys:
		l.begin(c.Task, l.source.checkKnownKeys)
	}
}

func (s *source) checkKnownKeys(t *task) error {
	src := s.current.Load()
	listing, err := knownkeys.Read(t.ctx, src, s.conf.KnownKeys, s.log)
	if err != nil {
		return err
	}
	defer listing.Close()
	next, err := t.give(engine.KeysListed{Task: t.id, Total: listing.Total, SeenAt: listing.SeenAt, Absent: listing.Absent})
	for err == nil {
		var missing []cdc.Missing
		if missing, err = listing.Check(t.ctx, next.After); err == nil {
			next, err = t.give(engine.KeysChecked{Task: t.id, Missing: missing, Done: listing.Checked, SeenAt: listing.SeenAt})
		}
	}
	return err
}
