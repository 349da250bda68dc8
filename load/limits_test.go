package load

import (
	"bytes"
	"errors"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

func TestWaitingRequestsAreBounded(t *testing.T) {
	plan := Plan{Requests: []Request{{URL: "http://127.0.0.1/"}}, Stages: []Stage{Hold(1, time.Second)}, Connections: 1}
	e, err := newEngine(plan.withDefaults())
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(e.connect(t.Context()), e.startClock()); err != nil {
		t.Fatal(err)
	}
	e.Alive = t.Context()
	full := e.pools[0]
	for range 1 + maxWaiting + 100 {
		e.begin(0, 0)
	}
	if unsent := e.interval.Requests[0].NotSent; len(full.waiting.items) != maxWaiting || unsent[ConnectionLimit] != 100 {
		t.Errorf("room for %d; not sent %v", len(full.waiting.items), unsent)
	}
}

func TestEndlessRunKeepsABoundedTimeline(t *testing.T) {
	r := NewResult(Setup{Stages: []Stage{Hold(1, Forever)}})
	for i := range 5 * foreverPoints {
		r.Add(&Interval{At: time.Duration(i) * time.Second, Length: time.Second})
	}
	if n := len(r.Timeline); n > 2*foreverPoints || r.Timeline[n-1].At != (5*foreverPoints-1)*time.Second {
		t.Errorf("%d points", n)
	}
}

// plainServer answers without allocating, as long as each request comes in one read.
func plainServer(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	answer := []byte("HTTP/1.1 200 OK\r\nServer: test\r\nX-A: b\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n")
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				for request := make([]byte, 1024); ; _, _ = conn.Write(answer) {
					if _, err := conn.Read(request); err != nil {
						return
					}
				}
			}()
		}
	}()
	return "http://" + l.Addr().String()
}

// checkNoAllocation allows for what a run allocates once, and once a second.
func checkNoAllocation(t *testing.T, plan Plan) {
	plan.Requests = []Request{{URL: plainServer(t) + "/{{seq}}", Body: `{"v": "{{data.v}}"}`, Header: []Header{{Name: "Key", Value: "{{uuid}}"}}}}
	plan.Data, plan.Connections, plan.Timeout = &Data{[]string{"v"}, []Row{{Values: []string{`"`}}}}, 2, time.Minute
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r, err := Run(t.Context(), plan)
	runtime.ReadMemStats(&after)
	if err != nil {
		t.Fatal(err)
	}
	if allocations := after.Mallocs - before.Mallocs; r.Status[200] != 3000 || allocations > 1000 {
		t.Errorf("%d allocations for %v", allocations, r.Status)
	}
}

func TestClosedLoopDoesNotAllocateForEachRequest(t *testing.T) {
	checkNoAllocation(t, Plan{Stages: []Stage{{Duration: Forever}}, ClosedLoop: true, Count: 3000})
}

func FuzzRequest(f *testing.F) {
	f.Add("http://u:p@localhost:1/{{data.v}}?a={{seq}}#x", "{{data.v}}", `{"a": "{{data.v}}", "b": {{uuid}}}`, "v w")
	f.Fuzz(func(t *testing.T, url, header, body, value string) {
		plan := Plan{
			Requests: []Request{{URL: url, Header: []Header{{Name: "A", Value: header}}, Body: body}},
			Stages:   []Stage{Hold(1, time.Second)}, Data: &Data{[]string{"v"}, []Row{{Values: []string{value}}}},
		}.withDefaults()
		_, requests, err := compile(&plan)
		if err != nil {
			return
		}
		r := requests[0].render(&job{}, &scratch{})
		broken := func(f wire.Field) bool { return bytes.ContainsAny(f.Value, "\r\n") }
		if bytes.ContainsAny(r.Path, " \r\n") || slices.ContainsFunc(r.Header, broken) {
			t.Errorf("a value changed the request's shape: %q %q", r.Path, r.Header)
		}
	})
}
