package dialect

import "github.com/resiltop/resiltop/scrape/internal/measure"

// hikariDialect reads Micrometer's names, then those of HikariCP's own collector.
var hikariDialect = dialect{
	name:      string(measure.HikariCP),
	prefix:    "hikaricp_",
	counters:  "connections_timeout_total connections_usage_seconds* connection_timeout_total connection_usage_millis*",
	gauges:    "connections_active connections_max connections_pending active_connections max_connections pending_threads",
	labels:    "pool",
	subject:   byLabel("pool"),
	read:      readHikari,
	reconcile: reconcileBorrows,
}

func readHikari(g *group, o *output) {
	e := poolEdge(&measure.Bulkhead{
		Kind:   measure.HikariCP,
		Size:   g.sum("connections_max", "max_connections"),
		InUse:  g.sum("connections_active", "active_connections"),
		Queued: g.sum("connections_pending", "pending_threads"),
	})
	usage, unit := "connections_usage_seconds", float64(seconds)
	advice := "set management.metrics.distribution.percentiles-histogram.hikaricp.connections.usage=true"
	if g.has("connection_usage_millis_count", "connection_usage_millis") {
		usage, unit = "connection_usage_millis", milliseconds
		advice = "use PrometheusHistogramMetricsTrackerFactory"
	}
	e.QuotedP99 = g.get(usage).p99(unit)
	if !g.has(usage + "_bucket") {
		o.note("for HikariCP's P99 over the window and over instances, " + advice)
	}
	o.addGuard(g, e, func(g *group) (measure.Counts, map[string]measure.Value) {
		return borrowCounts(g.histogram(usage, unit), g.sum("connections_timeout_total", "connection_timeout_total")), nil
	})
}

// borrowCounts are those of a connection pool. It does not know whether a
// query failed, so its timeouts are its only outcome.
func borrowCounts(held measure.Histogram, timeouts measure.Value) measure.Counts {
	c := measure.Counts{SlotTime: held}
	if c.Calls[measure.RejectedFull] = timeouts; held.Count.IsKnown() {
		c.Arrivals = held.Count.Plus(timeouts)
	}
	return c
}

func reconcileBorrows(s *rawCounts) {
	if cannotConnect(s.now.Bulkhead) && cannotConnect(s.before.Bulkhead) {
		timeouts := s.Calls[measure.RejectedFull]
		s.Calls[measure.Timeout], s.Calls[measure.RejectedFull] = timeouts, timeouts.Times(0)
	}
}

// cannotConnect means that threads wait though the pool has room, so that
// their timeouts are the database's doing and not the pool's.
func cannotConnect(pool *measure.Bulkhead) bool {
	return pool != nil && pool.Queued.Or(0) > 0 && pool.InUse.Over(pool.Size).Or(1) < 0.5
}
