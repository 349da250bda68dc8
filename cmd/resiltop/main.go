// Command resiltop shows breakers, bulkheads and retries live, suggests pool
// sizes, and applies them.
package main

import (
	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := dashboardCommand()
	root.AddCommand(demoCommand(), snapshotCommand(), checkCommand(), sizeCommand(), tuneCommand(), doctorCommand(), replayCommand(), rulesCommand(), grafanaCommand())
	return root
}
