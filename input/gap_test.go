package input

import (
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
)

func TestARepairCoversEachCollectionThatExistsOrExisted(t *testing.T) {
	s := &checkpoint.State{Collections: map[string]string{"kept": "u", "dropped": "u", "never": ""}, Repairs: 1}
	scheduleRepair(s, &config.Config{}, time.Unix(100, 0), existing("created", "kept"))

	assert.Equal(t, []checkpoint.Copy{gapCopy("created", 100), gapCopy("dropped", 100), gapCopy("kept", 100)}, s.Copies)
	assert.Empty(t, s.Collections["created"], "without a UUID its copy skips nothing")
	assert.Equal(t, 2, s.Repairs)
	assert.False(t, s.CheckKeys)
}

func TestARepairBeginsUnfinishedCopiesAgainFromTheirOwnStart(t *testing.T) {
	halfway := []checkpoint.Range{{Finished: true}, {}}
	backfill := checkpoint.Copy{CopyID: checkpoint.CopyID{Collection: "first", Backfill: "b"}, Reason: checkpoint.Backfill, Ranges: halfway}
	s := &checkpoint.State{Collections: map[string]string{"first": "", "repairing": "u"}, Copies: []checkpoint.Copy{
		{CopyID: checkpoint.CopyID{Collection: "first"}, Reason: checkpoint.Initial, First: true, Ranges: halfway, Done: 5},
		{CopyID: checkpoint.CopyID{Collection: "repairing"}, Reason: checkpoint.Gap, Since: 40, Ranges: halfway, Done: 5},
		backfill,
	}}
	conf := &config.Config{Gap: config.Gap{KnownKeys: func() (*service.OwnedInput, error) { return nil, assert.AnError }}}
	scheduleRepair(s, conf, time.Unix(100, 0), existing("first", "repairing"))

	assert.Equal(t, []checkpoint.Copy{gapCopy("first", 0), gapCopy("repairing", 40), backfill}, s.Copies)
	assert.True(t, s.CheckKeys)
}

func gapCopy(collection string, since int64) checkpoint.Copy {
	return checkpoint.Copy{CopyID: checkpoint.CopyID{Collection: collection}, Reason: checkpoint.Gap, Since: since}
}
