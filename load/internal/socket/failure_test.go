package socket

import (
	"net"
	"os"
	"testing"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// Real exhaustion would take the ports of everything else on the machine.
func TestRunningOutOfPortsIsOurLimit(t *testing.T) {
	err := &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", errNoPort)}
	if o := dialOutcome(err); o.Obstacle != wire.PortLimit || o.Failure != "" {
		t.Errorf("got %+v", o)
	}
}
