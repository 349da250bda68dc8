package testdb

import (
	"testing"

	"github.com/resiltop/resiltop/internal/testprog"
)

// Exporter starts postgres_exporter for a server, and returns its address.
func Exporter(t testing.TB, postgres *Server) string {
	t.Helper()
	addr, program := testprog.FreeAddress(t), testprog.Find(t, "prometheus-postgres-exporter")
	// It takes its database only from the environment.
	testprog.Serve(t, addr, "env", "DATA_SOURCE_NAME="+postgres.URL("exporter"), program, "--web.listen-address="+addr)
	return addr
}
