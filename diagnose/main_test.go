package diagnose_test

import (
	"runtime/debug"
	"testing"
)

func TestMain(m *testing.M) {
	// The simulations make much garbage on a small heap, so that at the default
	// pace a quarter of their time goes on collecting it.
	debug.SetGCPercent(400)
	m.Run()
}
