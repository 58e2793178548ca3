package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/mongocdc/mongocdc/internal/replica"
)

// A time is unsigned, and from 2038 on is a negative bigint. Flipping the sign bit keeps the order.
const (
	unsigned = ` # (1::bigint << 63)`
	rowTime  = `(coalesce(stored.operation_time, 0)` + unsigned + `)`

	upsertSQL = `INSERT INTO %s AS stored (document_key, document, operation_time)
SELECT * FROM unnest($1::text[], $4::jsonb[], $2::bigint[])
ON CONFLICT (document_key) DO UPDATE SET document = excluded.document, operation_time = excluded.operation_time
WHERE ` + rowTime + ` <= greatest(excluded.operation_time` + unsigned + `, $3::bigint` + unsigned + `)`

	deleteSQL = `DELETE FROM %s AS stored USING unnest($1::text[], $2::bigint[]) AS change (key, time)
WHERE stored.document_key = ANY($1) AND stored.document_key = change.key
AND ` + rowTime + ` <= greatest(change.time` + unsigned + `, $3::bigint` + unsigned + `)`

	// The index is named, because "orders_pkey" may be the name of a collection.
	createSQL = `CREATE TABLE IF NOT EXISTS %s (
document_key text COLLATE "C" CONSTRAINT mongocdc_%.24s PRIMARY KEY, document jsonb, operation_time bigint)`

	// A message to the server cannot exceed 1 GB, and should take far less than the timeout.
	mostBytes = 32 << 20
)

// sharesOf divides a large batch among connections, since each is served by one core
// and the batch may be all that the input has in flight. No key is in it twice.
func sharesOf(changes []replica.Change) [][]replica.Change {
	const leastShare, mostShares = 250, 4
	return slices.Collect(slices.Chunk(changes, max(leastShare, (len(changes)+mostShares-1)/mostShares)))
}

func bodyBytes(changes []replica.Change) (size int) {
	for _, c := range changes {
		size += len(c.Body)
	}
	return size
}

func (d *destination) Write(ctx context.Context, table replica.Table, changes []replica.Change) []error {
	shares := sharesOf(changes)
	errs := make([][]error, len(shares))
	var writers sync.WaitGroup
	for i, share := range shares {
		writers.Go(func() { errs[i] = d.write(ctx, table, share) })
	}
	writers.Wait()
	return slices.Concat(errs...)
}

func (d *destination) write(ctx context.Context, table replica.Table, changes []replica.Change) []error {
	var err error
	if bodyBytes(changes) <= mostBytes || len(changes) == 1 {
		err = d.apply(ctx, table, changes)
		if isAbsent(err) {
			if err = d.create(ctx, table); err == nil {
				err = d.apply(ctx, table, changes)
			}
		}
		if !blamesARow(err) {
			return slices.Repeat([]error{err}, len(changes))
		}
	}
	if len(changes) == 1 {
		return []error{replica.RowError{Err: err}}
	}
	half := len(changes) / 2
	return append(d.write(ctx, table, changes[:half]), d.write(ctx, table, changes[half:])...)
}

var errBSON = errors.New("its body is BSON: set json_marshal_mode to relaxed, canonical or plain")

// blamesARow holds for bad data, a constraint, a limit and a trigger's exception.
func blamesARow(err error) bool {
	state := code(err)
	return errors.Is(err, errBSON) || state != "" && slices.Contains([]string{"22", "23", "54", "P0"}, state[:2])
}

// statement is what the changes of one statement have in common.
type statement struct {
	deletes bool
	over    replica.Time
}

type columns struct {
	keys      []string
	documents [][]byte
	times     []int64
}

// apply writes all the changes or none.
func (d *destination) apply(ctx context.Context, table replica.Table, changes []replica.Change) error {
	statements, replaced := map[statement]*columns{}, int64(0)
	for _, c := range changes {
		if replica.IsBSON(c.Body) {
			return errBSON
		}
		s := statement{deletes: c.Body == nil, over: c.Over}
		if statements[s] == nil {
			statements[s] = &columns{}
		}
		document, n := storable(c.Body)
		replaced += n
		to := statements[s]
		to.keys, to.documents, to.times = append(to.keys, d.StoredKey(c.Key)), append(to.documents, document), append(to.times, int64(c.Time))
	}
	var batch pgx.Batch
	for s, c := range statements {
		if s.deletes {
			batch.Queue(fmt.Sprintf(deleteSQL, quoted(table)), c.keys, c.times, int64(s.over))
		} else {
			batch.Queue(fmt.Sprintf(upsertSQL, quoted(table)), c.keys, c.times, int64(s.over), c.documents)
		}
	}
	err := d.transact(ctx, "a write to "+quoted(table), func(ctx context.Context, tx pgx.Tx) error { return tx.SendBatch(ctx, &batch).Close() })
	if err == nil {
		d.replaced.Incr(replaced)
	}
	return err
}

func (d *destination) create(ctx context.Context, table replica.Table) error {
	return d.transact(ctx, "the creation of "+quoted(table), func(ctx context.Context, tx pgx.Tx) error {
		// IF NOT EXISTS fails when two sessions create at once.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('mongocdc'))`); err != nil {
			return err
		}
		// It also needs the right to create a schema, even where that exists.
		schema, exists := fitName(table.Parent), false
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schema).Scan(&exists)
		if err == nil && !exists {
			_, err = tx.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+pgx.Identifier{schema}.Sanitize())
		}
		if err == nil {
			_, err = tx.Exec(ctx, fmt.Sprintf(createSQL, quoted(table), hash(table.Name)))
		}
		return err
	})
}

// transact is a request in a transaction. The commit has its own round trip, so
// that a statement which was given up cannot take effect after later ones.
func (d *destination) transact(ctx context.Context, what string, do func(context.Context, pgx.Tx) error) error {
	return d.request(ctx, what, func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, d.pool, func(tx pgx.Tx) error { return do(ctx, tx) })
	})
}
