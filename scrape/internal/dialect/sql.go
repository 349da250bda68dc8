package dialect

import (
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// databaseSQLDialect reads the names of client_golang's collector, then those
// of the older sqlstats.
var databaseSQLDialect = dialect{
	name:     string(measure.DatabaseSQL),
	prefix:   "go_sql_",
	counters: "wait_count_total wait_duration_seconds_total stats_connections_waited_for stats_connections_blocked_seconds",
	gauges:   "in_use_connections max_open_connections stats_connections_in_use stats_connections_max_open",
	labels:   "db_name",
	subject:  byLabel("db_name"),
	read: func(g *group, o *output) {
		pool := &measure.Bulkhead{
			Kind:  measure.DatabaseSQL,
			Size:  g.sum("max_open_connections", "stats_connections_max_open"),
			InUse: g.sum("in_use_connections", "stats_connections_in_use"),
		}
		if pool.Size == known(0) {
			pool.Size, pool.Unlimited = measure.Value{}, true
		}
		o.addGuard(g, poolEdge(pool), func(g *group) (measure.Counts, map[string]measure.Value) {
			return measure.Counts{
				Waits:       g.sum("wait_count_total", "stats_connections_waited_for"),
				WaitSeconds: g.sum("wait_duration_seconds_total", "stats_connections_blocked_seconds"),
			}, nil
		})
	},
}

func poolEdge(pool *measure.Bulkhead) measure.Edge {
	return measure.Edge{State: measure.State{Bulkhead: pool, InFlight: pool.InUse}}
}

// otelPoolDialect reads OpenTelemetry's connection pools, in today's names and
// then in the older ones, which have "connections".
var otelPoolDialect = dialect{
	name:   string(measure.OtelPool),
	prefix: "db_client_",
	counters: `connection_timeouts_total connection_timeouts connections_timeouts_total connections_timeouts
		connection_use_time_seconds* connection_use_time* connections_use_time_milliseconds* connections_use_time*`,
	gauges: `connection_count connection_max connection_limit connection_pending_requests
		connections_usage connections_max connections_pending_requests`,
	labels: "db_client_connection_pool_name pool_name db_client_connection_state state",
	subject: func(l text.Labels) (subject, bool) {
		return between("", l.Get("db_client_connection_pool_name", "pool_name")), true
	},
	read: func(g *group, o *output) {
		pool := &measure.Bulkhead{
			Kind:   measure.OtelPool,
			Size:   g.sum("connection_max", "connection_limit", "connections_max"),
			Queued: g.sum("connection_pending_requests", "connections_pending_requests"),
			InUse: g.get("connection_count", "connections_usage").where(func(l text.Labels) bool {
				return l.Get("db_client_connection_state", "state") == "used"
			}).sum(),
		}
		o.addGuard(g, poolEdge(pool), func(g *group) (measure.Counts, map[string]measure.Value) {
			held := g.histogram("connection_use_time_seconds", seconds).Or(g.histogram("connection_use_time", seconds)).
				Or(g.histogram("connections_use_time_milliseconds", milliseconds)).Or(g.histogram("connections_use_time", milliseconds))
			return borrowCounts(held, g.sum("connection_timeouts_total", "connection_timeouts", "connections_timeouts_total", "connections_timeouts")), nil
		})
	},
	reconcile: reconcileBorrows,
}
