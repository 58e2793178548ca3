package delivery_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestEveryOutputOfAFailFastBrokerGetsAllButThePoison(t *testing.T) {
	for _, replay := range []string{"true", "false"} {
		t.Run("auto_replay_nacks "+replay, func(t *testing.T) {
			db := newDatabase(t)
			p := pipeline(db, "auto_replay_nacks: "+replay)
			// The first output names the poison. The second rejects its whole batch, and later.
			p.Overrides = `
output:
  broker:
    pattern: fan_out_fail_fast
    outputs:
      - reject_errored: {drop: {}}
        processors: [{mapping: 'root = if @document_key.contains("\"5\"") { throw("poison") }'}]
      - harness_sink: {}
        processors: [{sleep: {duration: 1ms}}]`
			p.Sink.Decide(func(_ context.Context, batch harness.Messages) harness.Verdict {
				if len(batch.Where("document_key", key(5))) > 0 {
					return harness.RejectBatch()
				}
				return harness.Accept()
			})
			p.Mark()
			db.Fill("c", 20, harness.Numbered)
			p.Start()

			require.ElementsMatch(t, slices.Delete(keys(0, 20), 5, 6), p.Sink.WaitCount(19).Meta("document_key"))
			if replay == "false" {
				require.Len(t, p.WaitCaughtUp(), 19)
				require.InDelta(t, 1, p.Metric("mongodb_cdc_errors_total", `kind="dropped"`), 0)
			}
		})
	}
}
