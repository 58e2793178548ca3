// Package status is the status command. It runs the input's own checks and
// reads its checkpoint, and changes nothing: it writes to no cache and starts
// no input, output or HTTP server.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"
)

const (
	flagJSON    = "json"
	flagTimeout = "timeout"
)

var (
	errProblems = errors.New("status found problems")
	// errInspected ends the run command before it starts the pipeline.
	errInspected = errors.New("inspected")
)

// runFlags are the flags of the run command that shape the configuration.
func runFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "env-file", Aliases: []string{"e"}, Usage: "import environment variables from a dotenv file"},
		&cli.StringSliceFlag{Name: "resources", Aliases: []string{"r"}, Usage: "read more resources, such as the checkpoint cache, from a file"},
		&cli.StringSliceFlag{Name: "set", Aliases: []string{"s"}, Usage: "set a field of the configuration by its dot path"},
		&cli.StringSliceFlag{Name: "templates", Aliases: []string{"t"}, Usage: "import templates"},
	}
}

// Command returns the status command.
func Command() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "Check the mongodb_cdc inputs of a config, and show their checkpoints",
		ArgsUsage: "pipeline.yaml",
		Description: "Checks the connection, the deployment, the privileges, the collections and whether the stored position\n" +
			"can be resumed from. It changes nothing, needs no running pipeline, and exits with 1 if it finds a problem.",
		Flags: append(runFlags(),
			&cli.BoolFlag{Name: flagJSON, Usage: "print the report as JSON"},
			&cli.DurationFlag{Name: flagTimeout, Value: time.Minute, Usage: "how long the checks of each input may take"},
		),
		Action: act,
	}
}

func act(c *cli.Context) error {
	// Flags are parsed only up to the file's name, and --json is often put after it.
	files := slices.DeleteFunc(c.Args().Slice(), func(arg string) bool { return arg == "--"+flagJSON })
	if len(files) != 1 {
		return errors.New("status takes one config file, after its flags: mongocdc status [flags] pipeline.yaml")
	}
	r := inspectConfig(c, files[0])

	var err error
	if c.Bool(flagJSON) || len(files) < c.NArg() {
		out := json.NewEncoder(c.App.Writer)
		out.SetIndent("", "  ")
		out.SetEscapeHTML(false)
		err = out.Encode(r)
	} else {
		err = r.print(c.App.Writer)
	}
	if err == nil && !r.OK {
		return errProblems
	}
	return err
}

// inspectConfig has the run command itself read and lint the configuration, so
// that the two cannot differ, and stops it in the hook that precedes the start.
// Benthos builds a resource only on first use, so none runs but the cache.
func inspectConfig(c *cli.Context, file string) *report {
	args := []string{c.App.Name, "run", "--log.level=off"}
	for _, flag := range runFlags() {
		name := flag.Names()[0]
		values := c.StringSlice(name)
		if len(values) == 0 {
			values = c.Lineage()[1].StringSlice(name) // given before "status"
		}
		for _, value := range values {
			args = append(args, "--"+name+"="+value)
		}
	}
	args = append(args, "--set=logger.file.path=''", "--", file)

	r := &report{}
	_, err := service.RunCLIToCode(c.Context,
		service.CLIOptSetArgs(args...),
		service.CLIOptSetProductName(c.App.Name),
		service.CLIOptAddTeeLogger(slog.New(lints{r})),
		service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
			r.inspect(c.Context, conf, c.Duration(flagTimeout))
			return errInspected
		}))
	if !errors.Is(err, errInspected) && len(r.Problems) == 0 {
		r.problem(err)
	}
	r.OK = len(r.Problems) == 0 && !slices.ContainsFunc(r.Inputs, func(in *inputReport) bool { return len(in.Problems) > 0 })
	return r
}

// lints is a log handler that collects lint errors, which run only logs.
type lints struct{ report *report }

func (lints) Enabled(context.Context, slog.Level) bool  { return false }
func (lints) Handle(context.Context, slog.Record) error { return nil }
func (l lints) WithGroup(string) slog.Handler           { return l }

func (l lints) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		if attr.Key == "lint" {
			l.report.problem(errors.New(attr.Value.String()))
		}
	}
	return l
}
