// Command loadgen sends HTTP and gRPC load on a schedule, accounts for every request,
// and shows what the server's breakers and pools did meanwhile.
package main

import (
	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "loadgen",
		Short: "Send HTTP and gRPC load on a schedule, and account for every request",
		Long: `loadgen sends HTTP and gRPC load on a schedule, whatever the server does, and accounts
for every request. With --scrape it also shows the server's breakers and pools.

Exit status: 0 all is well, 1 a check failed or load was not delivered, 2 the
command could not do its job.`,
		Example: `  loadgen run --rate 500 --duration 30s http://localhost:8080/
  loadgen capacity --threshold 'p99<250ms' http://localhost:8080/`,
	}
	root.AddCommand(runCommand(), capacityCommand(), sizeCommand(), drillCommand(), reportCommand())
	return root
}
