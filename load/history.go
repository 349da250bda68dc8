package load

import (
	"sync"

	"github.com/resiltop/resiltop/load/check"
	"github.com/resiltop/resiltop/load/internal/grpc"
)

// History is what several runs against one system share. The zero History is ready to use.
type History struct {
	// seen keeps one run's saved values out of the report of the next.
	seen check.Seen

	// types came from reflection, which an overloaded server may not answer again.
	// The lock also keeps two goroutines from preparing one request.
	mu    sync.Mutex
	types map[string]*grpc.Types
}
