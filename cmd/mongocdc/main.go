// Command mongocdc is the ready-made distribution: the Benthos CLI with the
// mongodb_cdc input, every package of components, and the added commands.
package main

import (
	"context"
	"runtime/debug"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/commands"
	_ "github.com/mongocdc/mongocdc/components/all"
)

// version is set by the linker in a release build.
var version string

func main() {
	commands.RunCLI(context.Background(),
		service.CLIOptSetBinaryName("mongocdc"),
		service.CLIOptSetProductName("mongocdc"),
		service.CLIOptSetDocumentationURL("https://github.com/mongocdc/mongocdc"),
		service.CLIOptSetVersion(versionAndDate()),
	)
}

// versionAndDate gives the version and the commit's time. Outside a release build the
// version is the one that the Go toolchain derived from the repository.
func versionAndDate() (release, date string) {
	release, date = version, "unknown"
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return release, date
	}
	if release == "" {
		release = info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			date = setting.Value
		}
	}
	return release, date
}
