package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/replica"
)

const (
	// The server compares, because jsonb reorders fields and rewrites numbers.
	// LIMIT keeps the planner from scanning the table for each page.
	compareSQL = `SELECT given.place, coalesce(stored.document = given.document, false), coalesce(stored.operation_time, 0)
FROM unnest($1::text[], $2::jsonb[]) WITH ORDINALITY AS given (key, document, place),
LATERAL (SELECT document, operation_time FROM %s WHERE document_key = given.key LIMIT 1) AS stored`

	keysSQL = `SELECT document_key FROM %s WHERE $1::text IS NULL OR document_key > $1 ORDER BY document_key LIMIT 10000`
)

func (d *destination) Compare(ctx context.Context, table replica.Table, _ *cdc.Collection, rows []replica.Row) ([]replica.Stored, error) {
	keys, documents := make([]string, len(rows)), make([][]byte, len(rows))
	for i, row := range rows {
		keys[i] = d.StoredKey(row.Key)
		documents[i], _ = storable(row.Body)
	}
	stored := make([]replica.Stored, len(rows))
	err := d.request(ctx, "a read of "+quoted(table), func(ctx context.Context) error {
		found, _ := d.pool.Query(ctx, fmt.Sprintf(compareSQL, quoted(table)), keys, documents) // found has the error
		var place, time int64
		var equal bool
		_, err := pgx.ForEachRow(found, []any{&place, &equal, &time}, func() error {
			stored[place-1] = replica.Stored{Exists: true, Equal: equal, Time: replica.Time(time)}
			return nil
		})
		return err
	})
	if isAbsent(err) {
		return stored, nil
	}
	return stored, err
}

func (d *destination) Keys(ctx context.Context, table replica.Table, _ *cdc.Collection, use func([]string) error) error {
	var after *string
	for {
		var keys []string
		err := d.request(ctx, "a read of "+quoted(table), func(ctx context.Context) (err error) {
			// A prepared plan would keep the OR, and read the index from its start.
			found, _ := d.pool.Query(ctx, fmt.Sprintf(keysSQL, quoted(table)), pgx.QueryExecModeExec, after) // found has the error
			keys, err = pgx.CollectRows(found, pgx.RowTo[string])
			return err
		})
		if isAbsent(err) {
			return nil
		}
		if err != nil || len(keys) == 0 {
			return err
		}
		after = new(keys[len(keys)-1])
		if err := use(keys); err != nil {
			return err
		}
	}
}
