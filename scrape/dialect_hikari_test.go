package scrape

import (
	"strings"
	"testing"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

var hikariPages = []string{`
hikaricp_connections{pool="main",} 9.0
hikaricp_connections_active{pool="main",} 7.0
hikaricp_connections_max{pool="main",} 12.0
hikaricp_connections_pending{pool="main",} 1.0
hikaricp_connections_timeout_total{pool="main",} +2/s
hikaricp_connections_usage_seconds{pool="main",quantile="0.99",} 0.25
hikaricp_connections_usage_seconds_count{pool="main",} +50/s
hikaricp_connections_usage_seconds_sum{pool="main",} +4/s`, `
hikaricp_connections{pool="main",} 9.0
hikaricp_active_connections{pool="main",} 7.0
hikaricp_max_connections{pool="main",} 12.0
hikaricp_pending_threads{pool="main",} 1.0
hikaricp_connection_timeout_total{pool="main",} +2/s
hikaricp_connection_usage_millis{pool="main",quantile="0.5",} 60.0
hikaricp_connection_usage_millis{pool="main",quantile="0.99",} 250.0
hikaricp_connection_usage_millis_count{pool="main",} +50/s
hikaricp_connection_usage_millis_sum{pool="main",} +4000/s`}

func TestHikariCPInBothNamings(t *testing.T) {
	for _, page := range hikariPages {
		in := only(t, watched(t, growing(page)))
		wantPool(t, in, Bulkhead{Kind: HikariCP, Size: Known(12), InUse: Known(7), Queued: Known(1)})
		valuetest.Equal(t, "the rate", rate(in), 52)
		wantRates(t, in, map[Outcome]float64{RejectedFull: 2})
		valuetest.Equal(t, "the mean", in.Window.SlotTime.Mean(), 0.08)
		valuetest.Equal(t, "the quoted P99", in.QuotedP99, 0.25)

		databaseDown := only(t, watched(t, growing(strings.Replace(page, " 7.0", " 0.0", 1))))
		wantRates(t, databaseDown, map[Outcome]float64{RejectedFull: 0, Timeout: 2})

		if one := only(t, saved(t, page)); one.Window.Seconds != 0 || one.Window.Arrivals.IsKnown() || one.Window.SlotTime.Mean().IsKnown() {
			t.Errorf("a saved page gave rates: %+v", one.Window)
		}
	}
}
