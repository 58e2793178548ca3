// Package verify is the verify command. It compares the source with the
// destination of a replica output while both change, in bounded memory.
//
// A scan finds the keys that look wrong (scan.go). The checkpoint and the change
// stream then tell those that are wrong from those whose change is on its way
// (settle.go).
package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cache"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
	"github.com/mongocdc/mongocdc/internal/replica"
	"github.com/mongocdc/mongocdc/internal/status"
)

const (
	flagRepair = "repair"
	flagJSON   = "json"
	flagWait   = "wait"
	flagLimit  = "limit"
)

// Command returns the verify command.
func Command() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "Compare the source with the destination of a config's replica output",
		ArgsUsage: "pipeline.yaml",
		Description: "Both may change meanwhile. It exits with 0 if they are equal, with 1 and a list of the missing, extra and\n" +
			"different keys if they are not, and with 2 if it cannot tell.",
		Flags: append(status.RunFlags(),
			&cli.BoolFlag{Name: flagRepair, Usage: "mend what differs, and compare again; safe beside a running pipeline"},
			&cli.BoolFlag{Name: flagJSON, Usage: "print the report as JSON"},
			&cli.DurationFlag{Name: flagWait, Value: 30 * time.Second, Usage: "how long to wait for a change that is on its way"},
			&cli.IntFlag{Name: flagLimit, Value: 1000, Usage: "the most keys to list of each kind, for each table; all are counted"},
		),
		OnUsageError: func(_ *cli.Context, err error, _ bool) error { return cli.Exit(err, exitCodes[unknown]) },
		Action:       act,
	}
}

func act(c *cli.Context) error {
	// Flags are parsed only up to the file's name, and these two are often put after it.
	var files []string
	for _, arg := range c.Args().Slice() {
		if name := strings.TrimPrefix(arg, "--"); name == arg || name != flagJSON && name != flagRepair || c.Set(name, "true") != nil {
			files = append(files, arg)
		}
	}
	r := &report{Tables: []*tableReport{}}
	err := errors.New("verify takes one config file, after its flags: mongocdc verify [flags] pipeline.yaml")
	if len(files) == 1 {
		err = status.LoadReplication(c, files[0], func(conf *status.Replication) error { return run(c, conf, r) })
	}
	r.conclude(err)
	if err := r.write(c.App.Writer, c.Bool(flagJSON)); err != nil {
		return cli.Exit(err, exitCodes[unknown])
	}
	if r.Result == equal {
		return nil
	}
	return cli.Exit("", exitCodes[r.Result])
}

func run(c *cli.Context, conf *status.Replication, r *report) error {
	switch {
	case len(conf.Outputs) == 0:
		return errors.New("the config has no postgres_replica or mongodb_replica output, so there is nothing to compare with")
	case len(conf.Inputs) != 1:
		return fmt.Errorf("the config has %d mongodb_cdc inputs: give verify a file with one", len(conf.Inputs))
	case conf.Processed && c.Bool(flagRepair):
		return errors.New("--repair cannot know what the config's processors make of a document: add a backfill to the input instead")
	}
	if conf.Processed {
		r.Notes = append(r.Notes, "The config has processors, so only keys are compared.")
	}
	ctx, in := c.Context, conf.Inputs[0]
	if err := status.CheckHasCache(conf.Resources, in.Checkpoint.Cache); err != nil {
		return err
	}
	follower := &follower{
		store: checkpoint.NewStore(cache.New(conf.Resources, in.Checkpoint.Cache, in.Checkpoint.WriteTimeout), in.Checkpoint.Key),
		wait:  c.Duration(flagWait),
	}
	// This also builds the cache, which then says what collections are its own.
	state, err := follower.state(ctx)
	if err != nil {
		return err
	}
	in.Source.Own.Include(connection.OwnOf(conf.Resources))

	client, err := in.Source.Connection.Open(ctx)
	if err != nil {
		return err
	}
	defer mongodb.Release(ctx, client.Disconnect)
	src, err := mongodb.New(ctx, client, in.Source)
	if err != nil {
		return err
	}
	base := check{
		src: src, render: in.Render, initial: state, follower: follower,
		keysOnly: conf.Processed, limit: c.Int(flagLimit), largeScan: new(sync.Mutex),
	}
	for _, out := range conf.Outputs {
		if !conf.Processed {
			if err := out.Takes(in.Render.Mode, in.Encoding); err != nil {
				return err
			}
		}
		replica.AddSource(out.Fields.Resources(), replica.Source{Server: in.Source.Connection, Scope: in.Source.Scope})
		if err := verifyOutput(ctx, base, out, c.Bool(flagRepair), r); err != nil {
			return in.Source.Conceal(err)
		}
	}
	return nil
}

func verifyOutput(ctx context.Context, base check, out status.ReplicaOutput, repair bool, r *report) error {
	naming, err := out.Naming(out.Fields)
	if err != nil {
		return err
	}
	if !naming.ByCollection || strings.Contains(out.Path, ".switch.") {
		return fmt.Errorf("%s: verify cannot tell where a document belongs: use no switch, and name the %s and the %s from @database and @collection alone", out.Path, out.ParentField, out.NameField)
	}
	if base.destination, err = out.New(out.Fields); err != nil {
		return err
	}
	defer mongodb.Release(ctx, base.destination.Close)
	if err := base.destination.Connect(ctx); err != nil {
		return err
	}
	// A destination that takes BSON stores canonical bodies as the same bytes.
	base.render.BSON = out.Encodings[0] == "bson"
	base.encoders = new(sync.Pool)

	collections, err := base.src.List(ctx)
	if err != nil {
		return err
	}
	if len(collections) == 0 {
		return errors.New("none of the collections that the input captures exists")
	}
	if repair && isAnotherSource(base.initial, collections) {
		return errors.New("--repair could empty the replica, since the source shares no collection with the checkpoint, and may be another deployment: " +
			"check the input's url; if it is right, let the pipeline catch up, and do as its log says")
	}
	var checks []*check
	byTable := map[replica.Table]*check{}
	for _, coll := range collections {
		table, err := naming.Of(coll.Namespace)
		if err != nil {
			return fmt.Errorf("collection %q: %w", coll.Namespace, err)
		}
		if byTable[table] == nil {
			byTable[table] = new(base)
			checks = append(checks, byTable[table])
		}
		k := byTable[table]
		k.table, k.sources = table, append(k.sources, coll)
		if base.src.IgnoredUpdates.Of(coll.Collection) != nil && !k.keysOnly {
			k.keysOnly = true
			r.Notes = append(r.Notes, fmt.Sprintf("With ignore_updates, a row of %q may lag its document by design, so only keys are compared.", table))
		}
	}
	results, err := runAll(ctx, checks, repair)
	r.Tables = append(r.Tables, results...)
	return err
}

// runAll returns the reports of the checks that it began, in order. After an error
// it begins no more, and lets the others end, so that no report is cut short in silence.
func runAll(ctx context.Context, checks []*check, repair bool) ([]*tableReport, error) {
	results := make([]*tableReport, len(checks))
	group, failed := errgroup.WithContext(context.WithoutCancel(ctx))
	group.SetLimit(tablesAtOnce)
	for i, k := range checks {
		group.Go(func() (err error) {
			if failed.Err() != nil {
				return nil
			}
			results[i], err = k.run(ctx, repair)
			if repaired := results[i].Repaired; err == nil && repaired > 0 {
				results[i], err = k.run(ctx, false)
				results[i].Repaired = repaired
			}
			if err != nil {
				return fmt.Errorf("cannot verify %q: %w", k.table, err)
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(results, func(r *tableReport) bool { return r == nil }), err
}

// progressBar draws only on a terminal. total is an estimate.
func progressBar(title string, total int64, visible bool) *progressbar.ProgressBar {
	return progressbar.NewOptions64(max(total, 1),
		progressbar.OptionSetVisibility(visible && term.IsTerminal(int(os.Stderr.Fd()))), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(title), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
}
