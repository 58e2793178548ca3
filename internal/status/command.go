// Package status is the commands that read a pipeline's config without running
// it. They start no input, output or HTTP server.
//
// status runs the input's own checks and reads its checkpoint, and changes
// nothing. checkpoint shows that too, or edits it under the lease.
package status

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/mongocdc/mongocdc/config"
)

const (
	flagEnvFile   = "env-file"
	flagResources = "resources"
	flagSet       = "set"
	flagTemplates = "templates"
	flagJSON      = "json"
	flagTimeout   = "timeout"
)

var errProblems = errors.New("status found problems")

// RunFlags are the flags of the run command that shape the configuration.
func RunFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: flagEnvFile, Aliases: []string{"e"}, Usage: "import environment variables from a dotenv file"},
		&cli.StringSliceFlag{Name: flagResources, Aliases: []string{"r"}, Usage: "read more resources, such as the checkpoint cache, from a file"},
		&cli.StringSliceFlag{Name: flagSet, Aliases: []string{"s"}, Usage: "set a field of the configuration by its dot path"},
		&cli.StringSliceFlag{Name: flagTemplates, Aliases: []string{"t"}, Usage: "import templates"},
	}
}

// Command returns the status command.
func Command() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "Check the mongodb_cdc inputs of a config, and show their checkpoints",
		ArgsUsage: "pipeline.yaml",
		Description: "Checks the connection, the deployment, the privileges, the collections, whether the stored position can be\n" +
			"resumed from, and whether the cache or a buffer can lose data.\n" +
			"It changes nothing, needs no running pipeline, and exits with 1 if it finds a problem.",
		Flags: append(RunFlags(),
			&cli.BoolFlag{Name: flagJSON, Usage: "print the report as JSON"},
			&cli.DurationFlag{Name: flagTimeout, Value: time.Minute, Usage: "how long the checks of each input may take"},
		),
		Action: act,
	}
}

func act(c *cli.Context) error {
	files, asJSON := filesOf(c)
	if len(files) != 1 {
		return errors.New("status takes one config file, after its flags: mongocdc status [flags] pipeline.yaml")
	}
	r := inspectConfig(c, files[0])
	err := r.write(c.App.Writer, asJSON)
	if err == nil && !r.OK {
		return errProblems
	}
	return err
}

// filesOf finds --json after the file's name too, where flags are no longer parsed.
func filesOf(c *cli.Context) (files []string, asJSON bool) {
	files = slices.DeleteFunc(c.Args().Slice(), func(arg string) bool { return arg == "--"+flagJSON })
	return files, c.Bool(flagJSON) || len(files) < c.NArg()
}

// loadInputs is load for a config that has an input of ours. use gets its components and its caches.
func loadInputs(c *cli.Context, file string, use func(pipeline, *service.Resources) error) []error {
	return load(c, file, passOn(c, flagEnvFile, flagResources, flagSet, flagTemplates), func(conf *service.ParsedConfig) error {
		p, err := readPipeline(conf)
		if err = errors.Join(err, p.checkSyntax()); err != nil {
			return err
		}
		if len(p.inputs()) == 0 {
			return errors.New("the config has no " + inputName + " input of its own: name the file that defines one")
		}
		return use(p, conf.Resources())
	})
}

// inspectConfig reports on every mongodb_cdc input of a configuration, also
// inside brokers and input_resources.
func inspectConfig(c *cli.Context, file string) *report {
	r := &report{checked: true}
	faults := loadInputs(c, file, func(p pipeline, caches *service.Resources) error {
		for _, component := range p.inputs() {
			r.Inputs = append(r.Inputs, inspectInput(c, component, caches))
		}
		resources, err := readResources(c)
		r.findings = append(p, resources...).losses()
		return err
	})
	for _, fault := range faults {
		r.problem(fault)
	}
	return r
}

func inspectInput(c *cli.Context, component *service.WalkedComponent, caches *service.Resources) *inputReport {
	ctx, cancel := context.WithTimeout(c.Context, c.Duration(flagTimeout))
	defer cancel()
	in := &inputReport{Path: component.Path, Label: component.Label}
	if parsed, err := parse(component, config.Spec()); !in.problem(err) {
		in.inspect(ctx, parsed, caches)
	}
	return in
}

// readResources loads each file of --resources alone, since Benthos shows a hook only the main file.
func readResources(c *cli.Context) (all pipeline, err error) {
	files, err := service.Globs(service.OSFS(), flagValues(c, flagResources)...)
	for _, file := range files {
		// The variables and templates are already imported.
		faults := load(c, file, nil, func(conf *service.ParsedConfig) error {
			p, err := readPipeline(conf)
			all = append(all, p...)
			return err
		})
		err = errors.Join(append(faults, err)...)
	}
	return all, err
}
