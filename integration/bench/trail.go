package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/mongocdc/mongocdc/integration/bench/trailbench"
)

// trail times queries to the shipped audit API.
func (b *bench) trail(ctx context.Context) error {
	binary := filepath.Join(b.dir, "mongocdc")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/mongocdc/mongocdc/cmd/mongocdc")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	median, p99, err := trailbench.Run(ctx, b.server.URL(), binary, 1_000_000)
	if err != nil {
		return err
	}
	table("Audit trail among 1,000,000 records", "Measured", "Target")
	row("Query, median", milliseconds(median), "")
	row("Query, 99th percentile", b.judge(p99 < 20*time.Millisecond, "Trail query", milliseconds(p99)), "20 ms")
	return nil
}
