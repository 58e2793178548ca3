// Package postgres is the destination of the postgres_replica output.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/replica"
)

const (
	// A request is logged once it has taken slow, and fails at timeout.
	slow    = 10 * time.Second
	timeout = 30 * time.Second

	codeUndefinedTable  = "42P01"
	codeUndefinedSchema = "3F000"
)

// Kind describes the output.
func Kind() replica.Kind {
	return replica.Kind{
		Name: "postgres_replica", Spec: spec, New: parse, ParentField: "schema", NameField: "table",
		Encodings: []string{"relaxed", "canonical", "plain"},
	}
}

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Keeps a PostgreSQL table equal to each collection that `mongodb_cdc` captures.").
		Description("It creates the schemas and tables that are missing. A row is `document_key text primary key`, `document jsonb`, `operation_time bigint`.").
		Fields(
			service.NewStringField("url").
				Description("A connection URL, or `keyword=value` settings, as libpq takes them. The `PG*` variables fill in what it leaves out.").
				Example("postgres://replica:${PGPASSWORD}@localhost:5432/warehouse").Secret(),
			service.NewInterpolatedStringField("schema").
				Description("The schema of a message's table.").Default("${! @database }"),
			service.NewInterpolatedStringField("table").
				Description("A message's table. A name of more than 63 bytes is cut, and ends in its hash.").Default("${! @collection }"),
		)
}

type destination struct {
	config   *pgxpool.Config
	address  string
	log      *service.Logger
	replaced *service.MetricCounter

	mu   sync.Mutex
	pool *pgxpool.Pool // nil until Connect
}

func parse(conf *service.ParsedConfig) (replica.Destination, error) {
	url, err := conf.FieldString("url")
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(url)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &lint.FieldError{Field: "url", Err: unreadable}
	}
	if err != nil || url == "" {
		// pgx quotes the URL, and cannot always find the password in a malformed one.
		return nil, &lint.FieldError{Field: "url", Err: errors.New("write it as postgres://user:password@host:5432/database?sslmode=require, and percent-encode the password")}
	}
	server := config.ConnConfig
	server.ConnectTimeout = cmp.Or(server.ConnectTimeout, slow)
	server.RuntimeParams["application_name"] = cmp.Or(server.RuntimeParams["application_name"], "mongocdc")
	server.RuntimeParams["client_encoding"] = "UTF8"
	return &destination{
		config: config, address: net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))),
		log: conf.Resources().Logger(), replaced: conf.Resources().Metrics().NewCounter("postgres_replica_nul_replaced_total"),
	}, nil
}

func (d *destination) Connect(ctx context.Context) (err error) {
	d.mu.Lock()
	if d.pool == nil {
		d.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), d.config)
	}
	d.mu.Unlock()
	if err != nil {
		return err
	}
	return d.request(ctx, "a ping", d.pool.Ping)
}

func (d *destination) Close(context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pool != nil {
		d.pool.Close()
	}
	return nil
}

// request gives a few round trips their deadline, and a stall its line in the log.
func (d *destination) request(ctx context.Context, what string, do func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stalled := func(after time.Duration) string {
		return fmt.Sprintf("PostgreSQL at %s has not answered %s in %v: check the network, and pg_stat_activity for a lock", d.address, what, after)
	}
	warning := time.AfterFunc(slow, func() { d.log.Warn(stalled(slow)) })
	defer warning.Stop()
	err := do(limited)
	switch {
	case err == nil:
		return nil
	case limited.Err() != nil && ctx.Err() == nil:
		return errors.New(stalled(timeout))
	}
	return fmt.Errorf("PostgreSQL at %s failed %s: %w", d.address, what, err)
}

// code returns the SQLSTATE of an error, or "" if it is not the server's.
func code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func isAbsent(err error) bool {
	return code(err) == codeUndefinedTable || code(err) == codeUndefinedSchema
}
