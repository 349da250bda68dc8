package scrape

import "testing"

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
	wantValue(t, "the rate", rate(in), 10)
	wantRates(t, in, map[Outcome]float64{Failure: 4, RejectedFull: 0})
}
