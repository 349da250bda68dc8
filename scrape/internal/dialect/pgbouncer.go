package dialect

import (
	"math"
	"net"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// pgbouncerDialect reads prometheus-community's pgbouncer_exporter, whose
// counters were once named without "totals".
var pgbouncerDialect = dialect{
	name:   string(measure.PgBouncer),
	prefix: "pgbouncer_",
	counters: `stats_totals_sql_transactions_pooled_total stats_totals_server_in_transaction_seconds_total stats_totals_client_wait_seconds_total
		stats_sql_transactions_pooled_total stats_server_in_transaction_seconds_total stats_client_wait_seconds_total`,
	gauges: `config_max_client_connections databases_pool_size databases_reserve_pool databases_max_connections
		pools_client_active_connections pools_client_waiting_connections pools_server_active_connections`,
	labels: "database user name host port force_user pool_mode",
	subject: func(l text.Labels) (subject, bool) {
		// SHOW DATABASES has the name that clients use in "name", and the server's in "database".
		if l.Get("port") != "" {
			return between("", l.Get("name", "database")), true
		}
		return between("", l.Get("database")), true
	},
	read: readPgBouncer,
}

func readPgBouncer(g *group, o *output) {
	const console = "pgbouncer"
	bouncer := o.database(g, "")
	bouncer.MaxConnections = bouncer.MaxConnections.Max(g.sum("config_max_client_connections"))
	bouncer.Connections = bouncer.Connections.Plus(g.sum("pools_client_active_connections")).Plus(g.sum("pools_client_waiting_connections"))
	if name := g.callee.Service; name != "" && name != console {
		bouncer.Holds = append(bouncer.Holds, name)
		o.addGuard(g, poolEdge(pgbouncerPool(g)), pgbouncerCounts)
	}
}

// pgbouncerPool adds up a database's pools, of which each user has one.
func pgbouncerPool(g *group) *measure.Bulkhead {
	active, each := g.get("pools_server_active_connections"), g.sum("databases_pool_size")
	pool := &measure.Bulkhead{Kind: measure.PgBouncer, InUse: active.sum(), Queued: g.sum("pools_client_waiting_connections")}
	users, most := float64(max(len(active.samples), 1)), math.Inf(1)
	if limit := g.sum("databases_max_connections").Or(0); limit > 0 {
		most = limit
	}
	if each == known(0) {
		pool.Size = known(most)
		pool.Unlimited = !pool.Size.IsKnown()
	} else {
		pool.Size = each.Times(users).AtMost(most)
		pool.Reserve = g.sum("databases_reserve_pool").Times(users).AtMost(most - pool.Size.Or(0))
		// One user's pool can be full while the sum has room.
		pool.AtLimit = users > 1 && pool.Queued.Or(0) > 0 && active.highest().Over(each).Or(0) >= 1
	}
	for l := range g.get("databases_pool_size").each {
		if host := l.Get("host"); host != "" && len(host) <= measure.MaxNameBytes {
			pool.Server = safeCopy(net.JoinHostPort(host, l.Get("port")))
		}
	}
	return pool
}

func pgbouncerCounts(g *group) (c measure.Counts, _ map[string]measure.Value) {
	c.Arrivals = g.sum("stats_totals_sql_transactions_pooled_total", "stats_sql_transactions_pooled_total")
	c.WaitSeconds = g.sum("stats_totals_client_wait_seconds_total", "stats_client_wait_seconds_total")
	// A transaction's time includes its wait for a server.
	taken := g.sum("stats_totals_server_in_transaction_seconds_total", "stats_server_in_transaction_seconds_total")
	if held := taken.Minus(c.WaitSeconds).AtLeast(0); held.IsKnown() && c.Arrivals.IsKnown() {
		c.SlotTime = measure.Histogram{Count: c.Arrivals, Sum: held}
	}
	return c, nil
}
