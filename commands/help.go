package commands

import (
	"io"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"
)

// examples replaces those of Benthos's help that name components of Redpanda Connect.
var examples = strings.NewReplacer(
	"create kafka//file", "create mongodb_cdc//file",
	"create stdin/bloblang,awk/nats", "create mongodb_cdc/mapping/stdout",
	"create file,http_server/protobuf/http_client", "create mongodb_cdc/mapping,log/stdout,file",
	"json inputs output\n", "json inputs outputs\n",
)

// correctHelp edits the help as it is printed, since Benthos has no option for its text.
var correctHelp = sync.OnceFunc(func() {
	printHelp := cli.HelpPrinter
	cli.HelpPrinter = func(w io.Writer, template string, data any) {
		var help strings.Builder
		printHelp(&help, template, data)
		_, _ = examples.WriteString(w, help.String())
	}
})
