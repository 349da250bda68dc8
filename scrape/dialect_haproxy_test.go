package scrape

import (
	"strings"
	"testing"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

const oldHAProxyPage = `
haproxy_backend_active_servers{proxy="stats"} 0
haproxy_backend_limit_sessions{proxy="app"} 200
haproxy_backend_current_queue{proxy="app"} 2
haproxy_server_current_queue{proxy="app",server="up"} 1
haproxy_server_check_failures_total{proxy="app",server="up"} 0
haproxy_server_current_sessions{proxy="app",server="up"} 5
haproxy_server_status{proxy="app",server="up"} 1
haproxy_server_status{proxy="app",server="down"} 0
haproxy_server_status{proxy="app",server="spare"} 2
haproxy_server_limit_sessions{proxy="app",server="up"} 5
haproxy_server_limit_sessions{proxy="app",server="down"} 5
haproxy_server_limit_sessions{proxy="app",server="spare"} 5`

func TestHAProxyCountsOnlyTheSlotsOfServersThatAreUp(t *testing.T) {
	in := only(t, saved(t, oldHAProxyPage))
	wantPool(t, in, Bulkhead{Size: Known(5), InUse: Known(5), Queued: Known(3)})
	if in.Members != Known(2) || in.MembersOut != Known(1) || in.Breaker.State != Closed {
		t.Errorf("got %+v", in)
	}
}

func TestHAProxyServerThatDrainsHasNoSlotsToGive(t *testing.T) {
	for _, status := range []string{`server="b",state="DRAIN"} 1`, `server="b",state="NOLB"} 1`, `server="b"} 3`} {
		in := only(t, saved(t, `
haproxy_server_current_sessions{proxy="app",server="a"} 10
haproxy_server_limit_sessions{proxy="app",server="a"} 10
haproxy_server_limit_sessions{proxy="app",server="b"} 10
haproxy_server_status{proxy="app",`+status))
		wantPool(t, in, Bulkhead{Size: Known(10), InUse: Known(10)})
	}
}

func TestHAProxyInTCPModeCountsFailedConnections(t *testing.T) {
	in := only(t, watched(t, growing(`
haproxy_backend_sessions_total{proxy="db"} +10/s
haproxy_backend_connection_errors_total{proxy="db"} +4/s
haproxy_server_connection_errors_total{proxy="db",server="a"} +4/s`)))
	valuetest.Equal(t, "the rate", rate(in), 10)
	wantRates(t, in, map[Outcome]float64{Failure: 4, RejectedFull: 0})
}

func TestADeadBackendKeepsItsRowAndIsDown(t *testing.T) {
	const calls = `
haproxy_backend_sessions_total{@} +10/s
haproxy_backend_http_responses_total{@,code="5xx"} +10/s
haproxy_backend_connection_errors_total{@} +10/s
`
	for name, page := range map[string]string{
		"without its servers' lines": `haproxy_backend_active_servers{@} 0` + "\n" + `haproxy_backend_status{@,state="DOWN"} 1`,
		"with no server at all":      `haproxy_backend_active_servers{@} 0` + "\n" + `haproxy_backend_status{@,state="UP"} 1`,
		"without its status":         `haproxy_backend_active_servers{@} 0`,
		"in maintenance": `
haproxy_server_status{@,server="a",state="MAINT"} 1
haproxy_server_current_sessions{@,server="a"} 0
haproxy_server_connection_errors_total{@,server="a"} 0
haproxy_server_limit_sessions{@,server="a"} 10`,
		"from the stand-alone exporter": `haproxy_server_up{@,server="a"} 0` + "\n" + `haproxy_server_current_sessions{@,server="a"} 0`,
	} {
		label := map[bool]string{false: `proxy="pay"`, true: `backend="pay"`}[strings.Contains(name, "exporter")]
		snap := watched(t, growing(strings.ReplaceAll(calls+page, "@", label)))
		in := only(t, snap)
		if snap.Edges[0].Dependency != "pay" || in.Breaker.State != Opened || in.Window.Calls[RejectedFull].Or(0) > 0 || in.Bulkhead != nil && in.Bulkhead.Size.IsKnown() {
			t.Errorf("%s: got %+v", name, in)
		}
		valuetest.Equal(t, name, in.Window.Rate(in.Window.Ended(Failure, RejectedOpen)), 10)
	}
}

func TestHAProxysIdleResponsesInTCPModeAreUnknown(t *testing.T) {
	in := only(t, watched(t, growing(`
haproxy_backend_sessions_total{proxy="db"} +10/s
haproxy_backend_http_responses_total{proxy="db",code="2xx"} 0
haproxy_backend_http_responses_total{proxy="db",code="5xx"} 0
haproxy_backend_connection_errors_total{proxy="db"} +4/s`)))
	wantRates(t, in, map[Outcome]float64{Failure: 4})
}
