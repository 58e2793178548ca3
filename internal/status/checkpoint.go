package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/mongocdc/mongocdc/config"
)

const (
	flagInput   = "input"
	flagSchemas = "schemas"
	flagTo      = "to"
)

// CheckpointCommand returns the checkpoint command.
func CheckpointCommand() *cli.Command {
	subcommand := func(name, usage string, action cli.ActionFunc, flags ...cli.Flag) *cli.Command {
		input := &cli.StringFlag{Name: flagInput, Usage: "the label or path of the input, if the config has several"}
		return &cli.Command{Name: name, Usage: usage, ArgsUsage: "pipeline.yaml", Action: action, Flags: slices.Concat(flags, RunFlags(), []cli.Flag{input})}
	}
	return &cli.Command{
		Name:        "checkpoint",
		Usage:       "Show, remove or move back what a mongodb_cdc input has stored",
		Description: "All but show refuse while an instance holds the lease: stop every instance first, standbys too.",
		Subcommands: []*cli.Command{
			subcommand("show", "Show the checkpoint and the holder of its lease, from the cache alone", show,
				&cli.BoolFlag{Name: flagJSON, Usage: "print it as JSON"}),
			subcommand("reset", "Remove the checkpoint and the remembered keys, so that the next start is a fresh one", reset,
				&cli.BoolFlag{Name: flagSchemas, Usage: "forget only the schemas, which are then learnt anew"}),
			subcommand("rewind", "Move the position back, so that the changes since a time are sent again", rewind,
				&cli.StringFlag{Name: flagTo, Usage: "the `TIME` in RFC 3339, such as 2026-01-31T09:00:00Z"}),
			subcommand("accept", "Confirm that another deployment is now the source, give up lost deletes, and allow repairs again", editing((*editor).accept)),
		},
	}
}

// target is an input that a subcommand acts on.
type target struct {
	component *service.WalkedComponent
	conf      *config.Config
	caches    *service.Resources
}

// withTargets loads the config, and calls use with the inputs that --input selects.
func withTargets(c *cli.Context, files []string, use func([]target) error) error {
	if len(files) != 1 {
		return fmt.Errorf("checkpoint %[1]s takes one config file, after its flags: mongocdc checkpoint %[1]s [flags] pipeline.yaml", c.Command.Name)
	}
	var result error // load would wrap it as a fault of the config
	faults := loadInputs(c, files[0], func(p pipeline, caches *service.Resources) error {
		var targets []target
		for _, in := range p.inputs() {
			if name := c.String(flagInput); name != "" && name != in.Label && name != in.Path {
				continue
			}
			parsed, err := parse(in, config.Spec())
			if err != nil {
				return err
			}
			conf, err := config.Parse(parsed)
			if err == nil {
				err = CheckHasCache(caches, conf.Checkpoint.Cache)
			}
			if err != nil {
				return err
			}
			targets = append(targets, target{in, conf, caches})
		}
		if len(targets) == 0 {
			return fmt.Errorf("no %s input has the label or path %q: choose one of %s", inputName, c.String(flagInput), p.inputs().paths())
		}
		if len(targets) > 1 && c.Command.Name != "show" {
			return fmt.Errorf("the config has several %s inputs: choose one of %s with --%s", inputName, p.inputs().paths(), flagInput)
		}
		result = use(targets)
		return nil
	})
	return errors.Join(append(faults, result)...)
}

func (p pipeline) paths() string {
	var paths []string
	for _, c := range p {
		paths = append(paths, c.Path)
	}
	return strings.Join(paths, ", ")
}

func show(c *cli.Context) error {
	files, asJSON := filesOf(c)
	return withTargets(c, files, func(targets []target) error {
		r := &report{}
		for _, t := range targets {
			in := &inputReport{Path: t.component.Path, Label: t.component.Label}
			in.readCheckpoint(c.Context, t.conf, t.caches)
			r.Inputs = append(r.Inputs, in)
		}
		err := r.write(c.App.Writer, asJSON)
		if slices.ContainsFunc(r.Inputs, func(in *inputReport) bool { return in.Checkpoint == nil }) {
			return errors.Join(err, errors.New("a checkpoint cannot be used"))
		}
		return err
	})
}

func reset(c *cli.Context) error {
	if c.Bool(flagSchemas) {
		return editing((*editor).forgetSchemas)(c)
	}
	return editing((*editor).reset)(c)
}

func rewind(c *cli.Context) error {
	to, err := time.Parse(time.RFC3339, c.String(flagTo))
	if err != nil || to.Unix() <= 0 {
		return fmt.Errorf("rewind needs a time after 1970 in RFC 3339, before the config file, not %q: mongocdc checkpoint rewind --to 2026-01-31T09:00:00Z pipeline.yaml", c.String(flagTo))
	}
	return editing(func(e *editor, ctx context.Context) error { return e.rewind(ctx, to) })(c)
}

// editing returns an action that makes an edit while it holds the lease.
func editing(edit func(*editor, context.Context) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		return withTargets(c, c.Args().Slice(), func(targets []target) error {
			e := newEditor(targets[0], c.App.Writer)
			return e.underLease(c.Context, func() error { return edit(e, c.Context) })
		})
	}
}
