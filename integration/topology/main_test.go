// Package topology_test checks the delivery promise on other deployments than a
// replica set of one: three members, logins over TLS, and two shards.
package topology_test

import (
	"flag"
	"testing"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so one for each core is too few.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// pipeline copies and follows the collection "c", unless the fields say otherwise.
func pipeline(db *harness.Database, fields string) *harness.Pipeline {
	p := db.Pipeline(`{collections: [c], stream_snapshot: true, read_max_wait: 200ms}`)
	p.Set(fields)
	return p
}

// blockedCopy starts a copy in small pages, and blocks it after the first few.
func blockedCopy(p *harness.Pipeline) {
	p.Set(`{read_batch_size: 10, checkpoint_limit: 10}`)
	p.Sink.BlockAfter(20)
	p.Start()
	p.Sink.WaitBlocked()
}

const incrementN = `{"$inc": {"n": 1}}`
