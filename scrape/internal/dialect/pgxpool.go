package dialect

import (
	"cmp"
	"math"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// pgxpoolDialect reads the names of IBM's pgxpoolprometheus, then those of
// otelpgx, and then those that pgxpool-prometheus and pgxprom share.
var pgxpoolDialect = dialect{
	name:   string(measure.Pgxpool),
	prefix: "pgx",
	counters: `pool_acquire_count pool_canceled_acquire_count pool_empty_acquire pool_empty_acquire_wait_time_ns pool_acquire_duration_ns
		pool_acquires_total pool_canceled_acquires_total pool_empty_acquire_total
		pool_empty_acquire_wait_time_nanoseconds_total pool_acquire_duration_nanoseconds_total
		_pool_canceled_acquire_count _pool_empty_acquire_count _pool_canceled_acquires_total _pool_empty_acquires_total`,
	gauges: "pool_acquired_conns pool_max_conns pool_acquired_connections pool_max_connections _pool_acquire_connections _pool_max_connections",
	labels: strings.Join(pgxpoolLabels, " "),
	subject: func(l text.Labels) (subject, bool) {
		return between(l.Get("application"), cmp.Or(l.Get(pgxpoolLabels...), "postgres")), true
	},
	read:      readPgxpool,
	reconcile: reconcilePgxpool,
}

// pgxpoolLabels may name the pool. IBM's collector leaves the label to its user.
var pgxpoolLabels = []string{"db_client_connection_pool_name", "db_name", "db", "database", "pool", "pool_name", "application_name"}

func readPgxpool(g *group, o *output) {
	pool := &measure.Bulkhead{
		Kind:  measure.Pgxpool,
		Size:  g.sum("pool_max_conns", "pool_max_connections", "_pool_max_connections"),
		InUse: g.sum("pool_acquired_conns", "pool_acquired_connections", "_pool_acquire_connections"),
	}
	// resilpgx lifts the limit, and its guard has the row.
	if pool.Size == known(math.MaxInt32) {
		o.recognised = true
		return
	}
	// otelpgx names a pool host:port/database.
	if server, _, found := strings.Cut(g.callee.Service, "/"); found && strings.Contains(server, ":") {
		pool.Server = server
	}
	o.addGuard(g, poolEdge(pool), func(g *group) (c measure.Counts, _ map[string]measure.Value) {
		const nanoseconds = 1e-9
		c.Waits = g.sum("pool_empty_acquire", "pool_empty_acquire_total", "_pool_empty_acquire_count", "_pool_empty_acquires_total")
		c.WaitSeconds = g.sum("pool_empty_acquire_wait_time_ns", "pool_empty_acquire_wait_time_nanoseconds_total",
			"pool_acquire_duration_ns", "pool_acquire_duration_nanoseconds_total").Times(nanoseconds)
		c.Calls[measure.RejectedFull] = g.sum("pool_canceled_acquire_count", "pool_canceled_acquires_total", "_pool_canceled_acquire_count", "_pool_canceled_acquires_total")
		if acquired := g.sum("pool_acquire_count", "pool_acquires_total"); acquired.IsKnown() {
			c.Arrivals = acquired.Plus(c.Calls[measure.RejectedFull])
		}
		return c, nil
	})
}

// reconcilePgxpool holds a cancelled acquire against the pool only if that was full.
// pgxpool also counts a context that had ended before, or that ends while it connects.
func reconcilePgxpool(s *rawCounts) {
	full := func(pool *measure.Bulkhead) bool { return pool != nil && pool.InUse.Over(pool.Size).Or(0) >= 1 }
	if !full(s.now.Bulkhead) && !full(s.before.Bulkhead) {
		cancelled := s.Calls[measure.RejectedFull]
		s.Calls[measure.Canceled], s.Calls[measure.RejectedFull] = cancelled, cancelled.Times(0)
	}
}
