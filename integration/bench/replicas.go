package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/urfave/cli/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/integration/localserver"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/verify"
)

const (
	replicaDocuments = 50_000
	replicaRuns      = 3
	replicaInFlight  = 4

	shareOfBareUpsert = 0.7
	verifiedASecond   = 50_000
)

// replicaTarget is a destination, with the limit of what can be written to it.
type replicaTarget struct {
	output, fields, encoding string
	empty                    func(context.Context) error
	// upsert writes the prepared rows from one index to another.
	upsert func(ctx context.Context, from, to int) error
}

// replicaCopy is a kind of copy, and the input's fields that ask for it.
type replicaCopy struct{ name, fields string }

// replicas compares a whole pipeline, with its read of the source, to a bare
// upsert of rows that are ready in memory. A first copy is inserted, and a backfill upserted.
func (b *bench) replicas(ctx context.Context) error {
	d := b.dataset("source", replicaDocuments, standardSize)
	if _, err := d.insert(ctx); err != nil {
		return err
	}
	var docs []bson.Raw
	cursor, err := d.collection(0).Find(ctx, bson.D{})
	if err == nil {
		err = cursor.All(ctx, &docs)
	}
	if err != nil {
		return err
	}
	server, err := localserver.StartPostgres(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	pool, err := pgxpool.New(ctx, server.URL())
	if err != nil {
		return err
	}
	defer pool.Close()
	toPostgres, err := postgresTarget(pool, docs)
	if err != nil {
		return err
	}

	table("Output", "Copy", "Pipeline", "Bare upsert", "Share (target)", "Peak memory", "verify (target)")
	for _, target := range []replicaTarget{toPostgres, b.mongoTarget(docs)} {
		for _, c := range []replicaCopy{
			{"first", "stream_snapshot: true"},
			{"backfill", fmt.Sprintf("stream_snapshot: false, backfills: [{id: all, collection: %s}]", d.names()[0])},
		} {
			if err := b.measureReplica(ctx, d, target, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func postgresTarget(pool *pgxpool.Pool, docs []bson.Raw) (t replicaTarget, err error) {
	keys, bodies := make([]string, len(docs)), make([][]byte, len(docs))
	for i, doc := range docs {
		keys[i] = fmt.Sprintf(`{"_id":%v}`, doc.Lookup("_id"))
		if bodies[i], err = extjson.AppendDocument(nil, doc, extjson.Relaxed); err != nil {
			return t, err
		}
	}
	return replicaTarget{
		output: "postgres_replica", fields: fmt.Sprintf("url: %q, schema: public, table: orders", pool.Config().ConnString()), encoding: "relaxed",
		empty: func(ctx context.Context) error {
			_, err := pool.Exec(ctx, `DROP TABLE IF EXISTS orders; CHECKPOINT;
CREATE TABLE orders (document_key text COLLATE "C" PRIMARY KEY, document jsonb, operation_time bigint)`)
			return err
		},
		upsert: func(ctx context.Context, from, to int) error {
			_, err := pool.Exec(ctx, `INSERT INTO orders SELECT *, 1 FROM unnest($1::text[], $2::jsonb[])
ON CONFLICT (document_key) DO UPDATE SET document = excluded.document, operation_time = excluded.operation_time`, keys[from:to], bodies[from:to])
			return err
		},
	}, nil
}

func (b *bench) mongoTarget(docs []bson.Raw) replicaTarget {
	coll := b.server.Client.Database("replica", options.Database().SetWriteConcern(writeconcern.Majority())).Collection("orders")
	models := make([]mongo.WriteModel, len(docs))
	for i, doc := range docs {
		models[i] = mongo.NewReplaceOneModel().SetFilter(bson.D{{Key: "_id", Value: doc.Lookup("_id")}}).SetReplacement(doc).SetUpsert(true)
	}
	return replicaTarget{
		output: "mongodb_replica", fields: fmt.Sprintf("url: %q, database: replica, collection: orders", b.server.URL()), encoding: "bson",
		empty: func(ctx context.Context) error { return coll.Drop(ctx) },
		upsert: func(ctx context.Context, from, to int) error {
			_, err := coll.BulkWrite(ctx, models[from:to], options.BulkWrite().SetOrdered(false))
			return err
		},
	}
}

func (b *bench) measureReplica(ctx context.Context, d *dataset, target replicaTarget, c replicaCopy) error {
	name := target.output + ", " + c.name
	var bare, ours, verified, peakMB []float64
	for range min(b.runs, replicaRuns) {
		rate, err := target.bare(ctx)
		if err != nil {
			return err
		}
		dir, err := os.MkdirTemp(b.dir, "")
		if err != nil {
			return err
		}
		config := fmt.Sprintf(`
input: {mongodb_cdc: {url: %q, database: %s, collections: [%s], checkpoint_cache: positions, %s, json_marshal_mode: %s}}
output: {%s: {%s}}
cache_resources: [{label: positions, file: {directory: %q}}]
http: {enabled: false}
`, b.server.URL(), d.db.Name(), d.names()[0], c.fields, target.encoding, target.output, target.fields, dir)
		r, err := b.replicate(ctx, target, c, dir, config)
		if err != nil {
			return err
		}
		took, err := timeVerify(ctx, dir, config)
		if err != nil {
			return err
		}
		bare, ours, peakMB = append(bare, rate), append(ours, r.rate()), append(peakMB, r.PeakMB)
		verified = append(verified, replicaDocuments/took.Seconds())
	}
	share, verifyRate := percentile(ours, 50)/percentile(bare, 50), percentile(verified, 50)
	row(target.output, c.name, thousands(percentile(ours, 50)), thousands(percentile(bare, 50)),
		b.judge(share >= shareOfBareUpsert, name+", share of a bare upsert", fmt.Sprintf("%.2f (%v)", share, shareOfBareUpsert)),
		megabytes(percentile(peakMB, 50)),
		b.judge(verifyRate >= verifiedASecond, name+", verify", fmt.Sprintf("%s (%s)", thousands(verifyRate), thousands(verifiedASecond))))
	return nil
}

func (t replicaTarget) bare(ctx context.Context) (rate float64, err error) {
	if err := t.empty(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(replicaInFlight)
	for from := 0; from < replicaDocuments; from += batchSize {
		writers.Go(func() error { return t.upsert(ctx, from, from+batchSize) })
	}
	err = writers.Wait()
	return replicaDocuments / time.Since(began).Seconds(), err
}

func (b *bench) replicate(ctx context.Context, target replicaTarget, c replicaCopy, dir, config string) (report, error) {
	if err := target.empty(ctx); err != nil {
		return report{}, err
	}
	config += "metrics: {stopwatch: {}}\nlogger: {level: ERROR, file: {path: /dev/stderr}}\n"
	if err := os.WriteFile(filepath.Join(dir, "pipeline.yaml"), []byte(config), 0o600); err != nil {
		return report{}, err
	}
	given := orders{Messages: replicaDocuments}
	if b.profile != "" {
		given.Profile = filepath.Join(b.profile, target.output+"-"+c.name+".pprof")
	}
	return toTheEnd(func(work) (*pipeline, error) { return launch(dir, given) })(ctx, work{})
}

func timeVerify(ctx context.Context, dir, config string) (time.Duration, error) {
	file := filepath.Join(dir, "verify.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return 0, err
	}
	app := &cli.App{Commands: []*cli.Command{verify.Command()}, Writer: io.Discard, ExitErrHandler: func(*cli.Context, error) {}}
	began := time.Now()
	if err := app.RunContext(ctx, []string{"mongocdc", "verify", file}); err != nil {
		return 0, fmt.Errorf("verify did not find the replica equal: %w", err)
	}
	return time.Since(began), nil
}
