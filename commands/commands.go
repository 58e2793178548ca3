// Package commands adds what the mongocdc binary has beyond components to the
// command line of any Benthos distribution:
//
//	commands.RunCLI(ctx)
package commands

import (
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/mongocdc/mongocdc/internal/status"
	"github.com/mongocdc/mongocdc/internal/store"
	"github.com/mongocdc/mongocdc/internal/verify"
)

// CLIOpt adds the commands, and the checks of run and lint that need the whole
// configuration.
//
// Benthos keeps only the last CLIOptOnConfigParse and CLIOptCustomRunFlags. A
// distribution with its own passes them after this option, and calls BeforeRun
// and BeforeLint from them.
func CLIOpt() service.CLIOptFunc {
	correctHelp()
	options := []service.CLIOptFunc{
		service.CLIOptAddCommand(status.Command()),
		service.CLIOptAddCommand(status.CheckpointCommand()),
		service.CLIOptAddCommand(verify.Command()),
		service.CLIOptOnConfigParse(BeforeRun),
		service.CLIOptCustomRunFlags(nil, BeforeLint),
	}
	return func(builder *service.CLIOptBuilder) {
		for _, apply := range options {
			apply(builder)
		}
	}
}

// BeforeRun is the hook for CLIOptOnConfigParse. It warns of each set-up that
// loses data, and builds the resources that the configuration refers to, so that
// no pattern captures a collection that one of them writes to.
func BeforeRun(conf *service.ParsedConfig) error {
	if err := status.BeforeRun(conf); err != nil {
		return err
	}
	if err := status.CheckReplicas(conf); err != nil {
		return err
	}
	return store.BuildResources(conf)
}

// BeforeLint is the hook for CLIOptCustomRunFlags. It makes lint refuse what no
// lint rule is shown, such as a key that is written twice.
func BeforeLint(c *cli.Context) error { return status.BeforeLint(c) }
