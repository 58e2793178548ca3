package status

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/mongocdc/mongocdc/config"
)

// The checks of status that need the whole file and no server, for run and lint.

// BeforeRun refuses an input that cannot be read, and warns of each set-up that loses data.
func BeforeRun(conf *service.ParsedConfig) error {
	p, _ := readPipeline(conf) // Benthos names a component that it cannot build
	if err := p.checkSyntax(); err != nil {
		return err
	}
	for _, problem := range p.losses().Problems {
		conf.Resources().Logger().Warn(problem)
	}
	return nil
}

// BeforeLint adds to the lint command what Benthos never shows to a lint rule.
// It does nothing for another command.
func BeforeLint(c *cli.Context) error {
	if c.Command.Name != "lint" {
		return nil
	}
	var patterns []string
	for _, target := range append(c.Args().Slice(), flagValues(c, flagResources)...) {
		// service.GlobsAndSuperPaths always fails: it drops its extensions.
		if folder, walk := strings.CutSuffix(target, "..."); walk {
			folder = filepath.Clean(folder)
			patterns = append(patterns, folder+"/**/*.yaml", folder+"/**/*.yml")
		} else {
			patterns = append(patterns, target)
		}
	}
	files, err := service.Globs(service.OSFS(), patterns...)
	for _, file := range files {
		// The linter reports whatever keeps a file from loading.
		_ = load(c, file, nil, func(conf *service.ParsedConfig) error {
			p, unreadable := readPipeline(conf)
			if fault := p.checkSyntax(); fault != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", file, fault))
			}
			return unreadable
		})
	}
	return err
}

// checkSyntax refuses a value of the wrong type, and a key that is written twice.
// Benthos keeps the last of the two, which in exclude_fields is a leak.
func (p pipeline) checkSyntax() (faults error) {
	for _, in := range p.inputs() {
		_, err := in.ConfigAny()
		if err == nil {
			_, err = parse(in, config.Spec())
		}
		if err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %w", in.Path, err))
		}
	}
	return faults
}
