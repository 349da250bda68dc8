package connections

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/scrape"
)

func postgres(name, address string, holds ...string) (d scrape.Database) {
	d.Name, d.Source, d.Address, d.Holds = name, name, address, append(holds, "postgres", "template1")
	d.MaxConnections, d.Reserved = scrape.Known(100), scrape.Known(3)
	return d
}

func pgbouncer(source string, holds ...string) (d scrape.Database) {
	d.Name, d.Source, d.Pooler, d.Holds, d.MaxConnections = "bouncer", source, true, holds, scrape.Known(200)
	return d
}

func pool(caller, name string, kind scrape.PoolKind, size float64) Pool {
	return Pool{Caller: caller, Dependency: name, Target: name, Kind: kind, Instances: 2, Size: size}
}

func at(server string, p Pool) Pool {
	p.Server = server
	return p
}

func TestPoolsAreAddedByTheDatabaseThatTheyLeadTo(t *testing.T) {
	one := []scrape.Database{postgres("exporter", "localhost:5432", "orders")}
	two := []scrape.Database{postgres("east", "a:5432", "orders"), postgres("west", "b:5432", "users")}
	for name, c := range map[string]struct {
		pools     Pools
		databases []scrape.Database
		limits    Limits
		want      string
	}{
		"callers add up": {
			pools:     Pools{pool("web", "db", "", 60), pool("jobs", "orders", scrape.DatabaseSQL, 20), pool("java", "HikariPool-1", scrape.HikariCP, 18)},
			databases: one, want: "98 of 97 over",
		},
		"the limit itself is allowed":        {pools: Pools{pool("web", "postgres", "", 97)}, databases: one, want: "97 of 97"},
		"a service with a database's name":   {pools: Pools{pool("gateway", "orders", "", 500), pool("orders", "orders-db", "", 20)}, databases: one, want: "20 of 97"},
		"a database that the server lacks":   {pools: Pools{pool("web", "users", scrape.Pgxpool, 500), pool("web", "mysql", "", 500)}, databases: one, want: "2 unmatched"},
		"the only name, and the only server": {pools: Pools{pool("web", "postgres", "", 200), pool("web", "shop", scrape.DatabaseSQL, 4)}, databases: one, want: "4 of 97"},
		"MySQL is not PostgreSQL":            {pools: Pools{pool("web", "mysql", "", 200)}, databases: one, want: "1 unmatched"},
		"a guard and the pool beneath it":    {pools: Pools{pool("web", "postgres", "", 200), pool("web", "orders", scrape.DatabaseSQL, 4)}, databases: one, want: "4 of 97"},
		"a guard that is the pool":           {pools: Pools{pool("web", "postgres", "", 20), pool("web", "orders", scrape.DatabaseSQL, math.Inf(1))}, databases: one, want: "20 of 97"},
		"two guards of one caller":           {pools: Pools{pool("web", "db", "", 90), pool("web", "orders_db", "", 10)}, databases: one, want: "100 of 97 over"},
		"no limit":                           {pools: Pools{pool("web", "orders", scrape.DatabaseSQL, math.Inf(1))}, databases: one, want: "0 of 97 over"},
		"two servers":                        {pools: Pools{pool("web", "orders-db", "", 60), pool("web", "west", "", 70), pool("jobs", "db", "", 50)}, databases: two, want: "60 of 97, 70 of 97, 1 unmatched"},
		"an address wins over a name":        {pools: Pools{at("b:5432", pool("web", "b:5432/orders", scrape.Pgxpool, 9)), pool("jobs", "users-db", "", 1)}, databases: two, want: "10 of 97"},
		"another port is another server":     {pools: Pools{at("db:6432", pool("web", "db:6432/orders", scrape.Pgxpool, 500))}, databases: one, want: "1 unmatched"},
		"a limit by name":                    {pools: Pools{pool("web", "store", "", 60), pool("jobs", "store", "", 60), pool("web", "risk", "", 9)}, limits: Limits{"store": 100}, want: "120 of 100 over"},
		"a limit without a name":             {pools: Pools{pool("web", "mysql", "", 60), pool("jobs", "shop", scrape.DatabaseSQL, 30), pool("web", "risk", "", 90)}, limits: Limits{"": 100}, want: "90 of 100"},
		"a limit wins over the exporter's":   {pools: Pools{pool("web", "db", "", 60)}, databases: one, limits: Limits{"db": 50}, want: "60 of 50 over"},
		"a plan takes its neighbours along":  {pools: Pools{pool("web", "db", "", 20), pool("web", "orders-db", "", 4)}.Plan(Pool{Caller: "web", Dependency: "db", Target: "db", Instances: 6, Size: 90}), databases: one, want: "102 of 97 over"},
		"a file counts for each that is run": {pools: Pools{pool("web", "db", "", 20)}.Configure(pool("web", "db", "", 50)), databases: one, want: "100 of 97 over"},
		"PgBouncers stand in between": {
			pools:     Pools{at("db:5432", pool("bouncer", "shop", scrape.PgBouncer, 40)), pool("web", "postgres", "", 300), pool("jobs", "shop", scrape.Pgxpool, 150)},
			databases: append([]scrape.Database{pgbouncer("1", "shop"), pgbouncer("2", "shop")}, one...), want: "40 of 97, 450 of 400 over",
		},
	} {
		totals, unmatched := Add(c.pools, &scrape.Snapshot{Databases: c.databases}, c.limits)
		var got []string
		for _, total := range totals {
			got = append(got, fmt.Sprint(total.Pooled, " of ", total.Limit, map[bool]string{true: " over"}[total.Over]))
		}
		if len(unmatched) > 0 {
			got = append(got, fmt.Sprint(len(unmatched), " unmatched"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALimitMustBeANumberAndFitAPool(t *testing.T) {
	for text, good := range map[string]bool{"100": true, "db=100": true, "dv=100": false, "0": false, "db=": false, "db": false, "-5": false} {
		limits := Limits{}
		err := limits.Set(text)
		if err == nil {
			err = limits.Check(Pools{pool("web", "db", "", 5)})
		}
		if good != (err == nil) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
