// Command loadgen sends HTTP and gRPC load on a schedule, accounts for every request,
// and shows what the server's breakers and pools did meanwhile.
package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
)

func main() {
	// A run makes little garbage, so collecting early is cheap, and memory
	// levels off within seconds instead of creeping to twice what is in use.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	// A small heap would then be collected several times a second, and each time
	// makes requests late. This counts as in use, but is never touched.
	ballast := make([]byte, 24<<20)
	defer runtime.KeepAlive(ballast)
	runtime.GC() // or the collection that it sets off would run into the first requests
	cli.Main(rootCommand())
}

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
	root.AddCommand(runCommand())
	root.AddCommand(capacityCommand())
	root.AddCommand(sizeCommand())
	root.AddCommand(drillCommand())
	root.AddCommand(reportCommand())
	return root
}
