package scrape

import (
	"fmt"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

func TestEachCollectorOfPgxpoolIsRead(t *testing.T) {
	for collector, c := range map[string]struct {
		page, name, server string
		counted            bool
	}{
		"pgxpoolprometheus": {name: "shop", counted: true, page: `
pgxpool_acquire_count{db_name="shop"} +95/s
pgxpool_acquired_conns{db_name="shop"} 4
pgxpool_canceled_acquire_count{db_name="shop"} +5/s
pgxpool_empty_acquire{db_name="shop"} +60/s
pgxpool_empty_acquire_wait_time_ns{db_name="shop"} +3e9/s
pgxpool_max_conns{db_name="shop"} 4`},
		"otelpgx": {name: "db:5432/shop", server: "db:5432", counted: true, page: strings.ReplaceAll(`
pgxpool_acquires_total{} +95/s
pgxpool_acquired_connections{} 4
pgxpool_canceled_acquires_total{} +5/s
pgxpool_empty_acquire_total{} +60/s
pgxpool_empty_acquire_wait_time_nanoseconds_total{} +3e9/s
pgxpool_max_connections{} 4`, "{}", `{db_client_connection_pool_name="db:5432/shop",db_system_name="postgresql"}`)},
		"pgxpool-prometheus": {name: "shop", page: `
pgx_pool_acquire_connections{db="shop"} 4
pgx_pool_canceled_acquire_count{db="shop"} +5/s
pgx_pool_empty_acquire_count{db="shop"} +60/s
pgx_pool_max_connections{db="shop"} 4`},
	} {
		t.Run(collector, func(t *testing.T) {
			snap := watched(t, growing(c.page))
			in := only(t, snap)
			if got := snap.Edges[0].Dependency; got != c.name {
				t.Errorf("the row is named %s", got)
			}
			wantPool(t, in, Bulkhead{Kind: Pgxpool, Server: c.server, Size: Known(4), InUse: Known(4)})
			wantRates(t, in, map[Outcome]float64{RejectedFull: 5})
			valuetest.Equal(t, "waits", in.Window.Rate(in.Window.Waits), 60)
			if !c.counted {
				valuetest.Unknown(t, "the rate", rate(in))
				return
			}
			valuetest.Equal(t, "the rate", rate(in), 100)
			valuetest.Equal(t, "calls waiting", in.Window.Rate(in.Window.WaitSeconds), 3)
		})
	}
}

func TestAnAcquireThatIsCancelledInAPoolWithRoomIsNoRejection(t *testing.T) {
	in := only(t, watched(t, growing("pgxpool_acquire_count +95/s\npgxpool_acquired_conns 1\npgxpool_canceled_acquire_count +5/s\npgxpool_max_conns 4")))
	wantRates(t, in, map[Outcome]float64{RejectedFull: 0, Canceled: 5})
}

func TestOtelpgxCountsAQueryOnce(t *testing.T) {
	valuetest.Equal(t, "the rate", rate(only(t, watched(t, growing(`
db_client_operation_duration_seconds_count{db_system_name="postgresql",pgx_operation_type="acquire"} +100/s
db_client_operation_duration_seconds_count{db_system_name="postgresql",pgx_operation_type="query"} +100/s`)))), 100)
}

const pgbouncerPage = `
pgbouncer_config_max_client_connections 200
pgbouncer_databases_pool_size{database="pgbouncer",host="",name="pgbouncer",port="6432"} 2
pgbouncer_databases_pool_size{database="prod",host="db",name="shop",port="5432"} 20
pgbouncer_databases_reserve_pool{database="prod",host="db",name="shop",port="5432"} 5
pgbouncer_databases_max_connections{database="prod",host="db",name="shop",port="5432"} 45
pgbouncer_pools_client_active_connections{database="pgbouncer",user="pgbouncer"} 1
pgbouncer_pools_client_active_connections{database="shop",user="web"} 50
pgbouncer_pools_client_waiting_connections{database="shop",user="web"} 7
pgbouncer_pools_server_active_connections{database="shop",user="web"} 20
pgbouncer_pools_server_active_connections{database="shop",user="reports"} 1
pgbouncer_stats_totals_sql_transactions_pooled_total{database="shop"} +1000/s
pgbouncer_stats_totals_server_in_transaction_seconds_total{database="shop"} +28/s
pgbouncer_stats_totals_client_wait_seconds_total{database="shop"} +7/s`

func TestPgBouncerHasAPoolForEachUser(t *testing.T) {
	for _, page := range []string{pgbouncerPage, strings.ReplaceAll(pgbouncerPage, "stats_totals", "stats")} {
		snap := watched(t, growing(page))
		in := only(t, snap)
		wantPool(t, in, Bulkhead{Kind: PgBouncer, Server: "db:5432", Size: Known(40), Reserve: Known(5), InUse: Known(21), Queued: Known(7), AtLimit: true})
		valuetest.Equal(t, "the rate", rate(in), 1000)
		valuetest.Equal(t, "the mean without the wait", in.Window.SlotTime.Mean(), 0.021)
		if d := snap.Databases; len(d) != 1 || fmt.Sprint(d[0].Pooler, d[0].MaxConnections, d[0].Connections, d[0].Holds) != "true 200 58 [shop]" {
			t.Errorf("the databases are %+v", d)
		}
	}
}

func TestPostgresCountsOnlyItsClients(t *testing.T) {
	// In newer exporters some series have no server label.
	d := saved(t, `
pg_up 1
pg_settings_max_connections 100
pg_settings_superuser_reserved_connections 3
pg_settings_reserved_connections 2
pg_stat_activity_count{backend_type="client backend",datname="shop",server="db:5432",state="idle"} 30
pg_stat_activity_count{backend_type="autovacuum worker",datname="shop",server="db:5432",state="active"} 2
pg_stat_activity_count{backend_type="client backend",datname="crm",server="db:5432",state="active"} 4`).Databases
	if len(d) != 1 || fmt.Sprint(d[0].Address, d[0].MaxConnections, d[0].Reserved, d[0].Connections, d[0].Holds) != "db:5432100 5 34 [crm shop]" {
		t.Errorf("the databases are %+v", d)
	}
}
