// Command bench measures the input against a real mongod, beside a textbook
// input, mongoexport, Debezium and a bare cursor, and prints the figures as Markdown.
// Every pipeline runs in a process of its own, so that its memory and CPU time
// are its own too. It needs Linux and about 12 GB of disk, and for the part
// named kafka, Java and Maven.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// bench is what the parts share.
type bench struct {
	server *localserver.Deployment
	dir    string
	runs   int
	keys   int
	chart  string
	// profile, if set, is where each pipeline writes its CPU profile.
	profile string
	missed  []string
}

var parts = []struct {
	name string
	run  func(*bench, context.Context) error
}{
	{"throughput", (*bench).throughput},
	{"shapes", (*bench).shapes},
	{"live", (*bench).live},
	{"scale", (*bench).scale},
	{"interleaved", (*bench).interleaved},
	{"blocked", (*bench).blocked},
	{"keys", (*bench).rememberedKeys},
	{"trail", (*bench).trail},
	{"modes", (*bench).modes},
	{"replicas", (*bench).replicas},
	{"kafka", (*bench).kafka},
}

func main() {
	if os.Getenv(childVariable) != "" {
		runChild()
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var names []string
	for _, part := range parts {
		names = append(names, part.name)
	}
	b := &bench{}
	only := flag.String("only", "", "a pattern for the parts to run, of: "+strings.Join(names, ", "))
	flag.IntVar(&b.runs, "runs", 5, "runs of each measurement, of which the median counts")
	flag.IntVar(&b.keys, "keys", 10_000_000, "documents in the part named keys")
	flag.StringVar(&b.chart, "chart", "", "the SVG file in which to draw the throughput")
	flag.StringVar(&b.profile, "profile", "", "a folder for the pipelines' CPU profiles")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt)
	defer cancel()
	if b.dir, err = os.MkdirTemp("", "mongocdc-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)

	for _, part := range parts {
		if wanted.MatchString(part.name) {
			if err := b.onNewServer(ctx, part.run); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	fmt.Printf("\n%d cores, %s, MongoDB %v, medians of %d runs. Targets missed: %d\n", runtime.NumCPU(), runtime.Version(), b.server.Version, b.runs, len(b.missed))
	for _, target := range b.missed {
		fmt.Println("- " + target)
	}
	return nil
}

// onNewServer keeps one part's data out of the next one's cache and oplog.
func (b *bench) onNewServer(ctx context.Context, part func(*bench, context.Context) error) (err error) {
	if b.server, err = localserver.Start(ctx, localserver.Options{CacheGB: 8}); err != nil {
		return err
	}
	defer b.server.Close()
	const oplogMB = 16 << 10
	if err := b.admin(ctx, bson.D{{Key: "replSetResizeOplog", Value: 1}, {Key: "size", Value: float64(oplogMB)}}); err != nil {
		return err
	}
	return part(b, ctx)
}

func (b *bench) admin(ctx context.Context, command bson.D) error {
	return b.server.Client.Database("admin").RunCommand(ctx, command).Err()
}

// judge returns a figure for a table, marked if it misses its target.
func (b *bench) judge(met bool, what, figure string) string {
	if met {
		return figure
	}
	b.missed = append(b.missed, what+": "+figure)
	return figure + " (missed)"
}

func table(columns ...string) {
	fmt.Printf("\n| %s |\n%s|\n", strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
}

func row(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }
