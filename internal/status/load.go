package status

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"
)

// errLoaded ends the run command before it starts the pipeline.
var errLoaded = errors.New("loaded")

// load has the run command itself read and lint a configuration, so that the
// two cannot differ, and stops it in the hook that precedes the start. Benthos
// builds a resource only on first use, so none runs unless use asks for it.
// load returns what kept it from calling use, or else use's error.
func load(c *cli.Context, file string, flags []string, use func(*service.ParsedConfig) error) []error {
	var faults lints
	args := slices.Concat([]string{c.App.Name, "run", "--log.level=off"}, flags, []string{"--set=logger.file.path=''", "--", file})
	_, err := service.RunCLIToCode(c.Context,
		service.CLIOptSetArgs(args...),
		service.CLIOptSetProductName(c.App.Name),
		service.CLIOptAddTeeLogger(slog.New(&faults)),
		service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
			if err := use(conf); err != nil {
				return err
			}
			return errLoaded
		}))
	switch {
	case errors.Is(err, errLoaded):
		return nil
	case len(faults) > 0:
		return faults
	}
	return []error{err}
}

// flagValues returns the values of a flag that may also precede the command's name.
func flagValues(c *cli.Context, name string) []string {
	if values := c.StringSlice(name); len(values) > 0 {
		return values
	}
	return c.Lineage()[1].StringSlice(name)
}

// passOn returns the named flags as arguments for load.
func passOn(c *cli.Context, names ...string) (args []string) {
	for _, name := range names {
		for _, value := range flagValues(c, name) {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// lints is a log handler that collects lint errors, which run only logs.
type lints []error

func (*lints) Enabled(context.Context, slog.Level) bool  { return false }
func (*lints) Handle(context.Context, slog.Record) error { return nil }
func (l *lints) WithGroup(string) slog.Handler           { return l }

func (l *lints) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		if attr.Key == "lint" {
			*l = append(*l, errors.New(attr.Value.String()))
		}
	}
	return l
}
