package postgres

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/internal/replica"
)

// Insert uses COPY, which fills a page of the table at a time.
func (d *destination) Insert(ctx context.Context, table replica.Table, changes []replica.Change) error {
	if bodyBytes(changes) > mostBytes {
		return replica.ErrNotInserted
	}
	var (
		writers  errgroup.Group
		refused  atomic.Bool
		replaced atomic.Int64
	)
	for _, share := range sharesOf(changes) {
		writers.Go(func() error {
			rows := pgx.CopyFromSlice(len(share), func(i int) ([]any, error) {
				document, n := storable(share[i].Body)
				replaced.Add(n)
				return []any{d.StoredKey(share[i].Key), document, int64(share[i].Time)}, nil
			})
			err := d.transact(ctx, "a write to "+quoted(table), func(ctx context.Context, tx pgx.Tx) error {
				_, err := tx.CopyFrom(ctx, identifier(table), []string{"document_key", "document", "operation_time"}, rows)
				return err
			})
			if code(err) != "" {
				refused.Store(true)
				return nil
			}
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	if refused.Load() {
		return replica.ErrNotInserted
	}
	d.replaced.Incr(replaced.Load())
	return nil
}
