package input

import (
	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/knownkeys"
)

// keys carries out the commands on remembered and known keys.
type keys struct {
	// cache has a write queue of its own, so that no key waits behind a checkpoint.
	cache checkpoint.Cache
}

func (k *keys) carryOut(l *loop, command engine.Command) {
	if c, lists := command.(engine.ListKeys); lists {
		l.begin(c.Task, l.source.listKeys)
	}
}

func (s *source) listKeys(t *task) error {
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
