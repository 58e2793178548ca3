package input

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/knownkeys"
	"github.com/mongocdc/mongocdc/internal/render"
)

// keyCheck is the last part of a repair: finding the deletes made in the gap.
// If it fails it starts again later, and changes flow all the while.
type keyCheck struct {
	retry *backoff.ExponentialBackOff
	delay time.Duration
	// listed is nil until a listing is begun, and closed when it has ended.
	// listing and err may be read from then on.
	listed  chan struct{}
	listing *knownkeys.Listing
	err     error
	// started and meter are set in the first turn that checks keys.
	started bson.Timestamp
	meter   *meter
}

// close drops the listing, if there is one. None may be under way.
func (k *keyCheck) close() {
	if k.listing != nil {
		k.listing.Close()
	}
	*k = keyCheck{retry: k.retry}
}

// keysTurn takes the key check one step further.
func (s *sequencer) keysTurn(ctx context.Context) error {
	k := &s.keys
	if k.listed == nil {
		s.beginListing(ctx)
	}
	if emitted, err := s.follow(ctx, k.listed); emitted || err != nil {
		return err
	}
	err := k.err
	if err == nil && !s.state.Position.Timestamp().After(k.listing.AbsentAt) {
		// The stream may yet report that a collection went after the gap.
		_, err = s.follow(ctx, nil)
		return err
	}
	if err == nil {
		err = s.checkKeys(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		k.close()
		k.delay = k.retry.NextBackOff()
		s.metrics.errors.Incr(1, errorKnownKeys)
		s.log.Errorf("gap_repair.known_keys: %v. The deletes of the gap are not recovered yet; the listing starts again in %v", err, k.delay.Round(time.Second))
	case k.listing.Done():
		s.log.Infof("Checked the %d known keys, and emitted a delete for %d of them", k.listing.Total, k.listing.Gone)
		k.close()
		s.record(func(st *checkpoint.State) { st.CheckKeys = false })
	}
	return s.streamTurn(ctx)
}

// beginListing reads the destination's keys once it has all that was emitted: a
// key that reached it after the listing would never be checked.
func (s *sequencer) beginListing(ctx context.Context) {
	k := &s.keys
	listed, drained, delay := make(chan struct{}), s.drained(), time.After(k.delay)
	k.listed = listed
	s.workers.Go(func() {
		defer close(listed)
		select {
		case <-delay:
			s.log.Info("Listing the known keys, once the messages sent so far are acknowledged")
		case <-ctx.Done():
		}
		select {
		case <-drained:
			k.listing, k.err = knownkeys.Read(ctx, s.src, s.log)
		case <-ctx.Done():
			k.err = ctx.Err()
		}
	})
}

// checkKeys is one turn of checking keys and emitting their deletes.
func (s *sequencer) checkKeys(ctx context.Context) error {
	k := &s.keys
	after, err := s.readAfter(ctx)
	if err != nil {
		return err
	}
	if k.meter == nil {
		k.started, k.meter = after, newMeter(0)
	}
	// A drop or a rename that the stream reports takes the UUID out of the state.
	lostInGap := func(collection string) bool { return s.state.Collections[collection] != "" }
	for until := time.Now().Add(interleavedTurn); !k.listing.Done() && time.Now().Before(until); {
		step, err := k.listing.Check(ctx, after, lostInGap)
		if err != nil {
			return err
		}
		for _, missing := range step {
			origin := &render.Origin{Collection: missing.Collection, Reason: checkpoint.Gap, Started: k.started, After: after}
			if err := s.emitEach(ctx, len(missing.Keys), func(i int) error { return s.encoder.Gone(origin, missing.Keys[i]) }, progress{}); err != nil {
				return err
			}
		}
	}
	if k.meter.due() {
		s.log.Infof("Checking the known keys: %s", k.meter.describe(k.listing.Checked, k.listing.Total, "keys"))
	}
	return nil
}
