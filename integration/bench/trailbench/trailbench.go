// Package trailbench times trail queries to the shipped audit-api.yaml among
// many audit records. Starting a server and judging the times belong to its caller.
package trailbench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

const (
	database = "trailbench"
	queries  = 1000
	// field is set by each document's insert and by every second update.
	field = "lineItems.0.procedures.0.codes.0"
)

// Run loads that many audit records, 20 for each document, into the database
// "trailbench" of the server at url, which it drops before and after. It then
// asks the binary for the trail of a nested field of 1,000 random documents, one
// after another over HTTP, and checks each answer. It runs from within the module.
func Run(ctx context.Context, url, binary string, records int) (median, p99 time.Duration, err error) {
	documents := records / changesPerDocument
	if documents < 1 {
		return 0, 0, fmt.Errorf("%d records are too few: ask for %d or more", records, changesPerDocument)
	}
	client, err := mongo.Connect(options.Client().ApplyURI(url))
	if err != nil {
		return 0, 0, err
	}
	db := client.Database(database)
	defer func() { err = errors.Join(err, db.Drop(ctx), client.Disconnect(ctx)) }()
	if err := db.Drop(ctx); err != nil {
		return 0, 0, err
	}
	if err := load(ctx, url, documents); err != nil {
		return 0, 0, fmt.Errorf("load the records: %w", err)
	}

	port, err := localserver.ReservePort()
	if err != nil {
		return 0, 0, err
	}
	defer port.Release()
	api, err := serve(ctx, url, binary, port.Address())
	if err != nil {
		return 0, 0, err
	}
	defer api.Kill()
	defer http.DefaultClient.CloseIdleConnections()
	if err := awaitAnswer(ctx, port.Address()); err != nil {
		return 0, 0, err
	}

	random := rand.New(rand.NewPCG(1, 2))
	times := make([]time.Duration, queries)
	for i := range times {
		start := time.Now()
		if err := query(ctx, port.Address(), random.IntN(documents)); err != nil {
			return 0, 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[queries/2], times[queries*99/100], nil
}

func serve(ctx context.Context, url, binary, address string) (*localserver.Process, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return nil, fmt.Errorf("find the module: %w", err)
	}
	cmd := exec.Command(binary, "run", filepath.Join(filepath.Dir(string(goMod)), "config", "examples", "audit-api.yaml"))
	cmd.Env = append(cmd.Environ(), "MONGO_URL="+url, "MONGO_DATABASE="+database, "HTTP_ADDRESS="+address)
	return localserver.StartProcess(cmd)
}

func awaitAnswer(ctx context.Context, address string) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if err := query(ctx, address, 0); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func query(ctx context.Context, address string, document int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/auditrecords/%024x/%s", address, document, field), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var entries []json.RawMessage
	if err := json.NewDecoder(response.Body).Decode(&entries); err != nil {
		return fmt.Errorf("%s answered %s: %w", request.URL, response.Status, err)
	}
	if len(entries) != changesPerDocument/2 {
		return fmt.Errorf("%s has %d entries, not %d", request.URL, len(entries), changesPerDocument/2)
	}
	return nil
}
