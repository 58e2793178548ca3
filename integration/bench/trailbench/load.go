package trailbench

import (
	"context"
	"errors"
	"fmt"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure" // what a stream needs besides
	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sync/errgroup"

	_ "github.com/mongocdc/mongocdc/components/audit" // the output
)

const (
	changesPerDocument = 20
	batchSize          = 2000
	batchesInFlight    = 3
)

// load feeds made-up changes to the real output. The documents take turns, so
// the records of one lie far apart, as they do in a long-lived collection.
func load(ctx context.Context, url string, documents int) error {
	builder := service.NewStreamBuilder()
	produce, err := builder.AddBatchProducerFunc()
	if err = errors.Join(err,
		builder.SetLoggerYAML("level: error"),
		builder.AddOutputYAML(fmt.Sprintf("mongodb_audit: {url: %q, database: %s, user_field_path: updatedBy}", url, database)),
	); err != nil {
		return err
	}
	stream, err := builder.Build()
	if err != nil {
		return err
	}
	var running, writers errgroup.Group
	running.Go(func() error { return stream.Run(ctx) })
	writers.SetLimit(batchesInFlight)
	total := documents * changesPerDocument
	for start := 0; start < total && ctx.Err() == nil; start += batchSize {
		writers.Go(func() error {
			var batch service.MessageBatch
			for n := start; n < min(start+batchSize, total); n++ {
				batch = append(batch, service.NewMessage(change(n, n%documents, n/documents)))
			}
			return produce(ctx, batch)
		})
	}
	return errors.Join(writers.Wait(), stream.Stop(context.WithoutCancel(ctx)), running.Wait())
}

// change is the nth change in all, and makes that version of the document.
func change(n, document, version int) []byte {
	operation, content := "update", `"updateDescription":{"updatedFields":{"status":"s%d","updatedBy":"user%[1]d"},"removedFields":[],"truncatedArrays":[]}`
	switch {
	case version == 0:
		operation, content = "insert", `"fullDocument":{"status":"new","lineItems":[{"procedures":[{"codes":["c%d","x"]}]}],"updatedBy":"user%[1]d"}`
	case version%2 == 0:
		content = `"updateDescription":{"updatedFields":{"` + field + `":"c%d","updatedBy":"user%[1]d"},"removedFields":[],"truncatedArrays":[]}`
	}
	seconds, increment := 1_700_000_000+n/1000, n%1000+1
	// The token has the length of a real one.
	return fmt.Appendf(nil, `{"_id":{"_data":"82%08X%08X2B042C0100296E5A1004%0130X0004"},"operationType":%q,`+
		`"clusterTime":{"$timestamp":{"t":%[1]d,"i":%[2]d}},"ns":{"db":"clinic","coll":"claims"},"documentKey":{"_id":{"$oid":"%024[3]x"}},%[5]s}`,
		seconds, increment, document, operation, fmt.Sprintf(content, version))
}
