package dialect

import (
	"slices"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// postgresDialect reads a server's connections and their limit from postgres_exporter.
var postgresDialect = dialect{
	name:    "postgres_exporter",
	gauges:  "pg_up pg_settings_max_connections pg_settings_superuser_reserved_connections pg_settings_reserved_connections pg_stat_activity_count",
	labels:  "server datname state usename application_name backend_type wait_event wait_event_type",
	subject: func(l text.Labels) (subject, bool) { return between("", l.Get("server")), true },
	read:    readPostgres,
}

func readPostgres(g *group, o *output) {
	if g.sum("pg_up") == known(0) {
		o.note("postgres_exporter cannot reach its database, so the connections and their limit are unknown")
	}
	server := o.database(g, g.callee.Service)
	server.MaxConnections = server.MaxConnections.Max(g.sum("pg_settings_max_connections"))
	server.Reserved = server.Reserved.Plus(g.sum("pg_settings_superuser_reserved_connections")).Plus(g.sum("pg_settings_reserved_connections"))
	for l, n := range g.get("pg_stat_activity_count").each {
		// Background workers have limits of their own.
		if kind := l.Get("backend_type"); kind == "" || kind == "client backend" {
			server.Connections = server.Connections.Plus(known(n))
		}
	}
	for name := range g.split("datname") {
		server.Holds = append(server.Holds, name)
	}
	slices.Sort(server.Holds)
}

// database finds or adds a server of the process. Series without an address,
// which are read first, belong to the first server that has one.
func (o *output) database(g *group, address string) *measure.Database {
	o.recognised = true
	all, pooler := o.process.Databases, g.dialect.name == string(measure.PgBouncer)
	i := slices.IndexFunc(all, func(d measure.Database) bool { return d.Pooler == pooler && (d.Address == address || d.Address == "") })
	if i < 0 {
		i, o.process.Databases = len(all), append(all, measure.Database{Name: g.caller.Service, Pooler: pooler})
	}
	o.process.Databases[i].Address = address
	return &o.process.Databases[i]
}
