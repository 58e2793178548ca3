package commands

import (
	"context"
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/ending"
)

// RunCLI is service.RunCLI with CLIOpt, but exits with 1 if an input that has a
// stop_when has given a partial result. A CLIOptOnConfigParse among the options
// turns that off, and such an input then warns of it.
func RunCLI(ctx context.Context, options ...service.CLIOptFunc) {
	results := new(ending.Results)
	watch := service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
		results = ending.Of(conf.Resources())
		results.Watch()
		return BeforeRun(conf)
	})
	service.RunCLI(ctx, append([]service.CLIOptFunc{CLIOpt(), watch}, options...)...)
	if err := results.Err(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
