package load_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/load"
)

// goServer is net/http's HTTP/2, in the clear or over TLS.
func goServer(t *testing.T, secure bool, config http.HTTP2Config, handle http.HandlerFunc) (url string, connections *atomic.Int64) {
	s, connections := httptest.NewUnstartedServer(handle), new(atomic.Int64)
	s.Config.HTTP2, s.Config.ErrorLog = &config, log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	if s.EnableHTTP2 = secure; secure {
		s.StartTLS()
	} else {
		s.Config.Protocols = new(http.Protocols)
		s.Config.Protocols.SetUnencryptedHTTP2(true)
		s.Start()
	}
	t.Cleanup(s.Close)
	return s.URL, connections
}

var insecure = &tls.Config{InsecureSkipVerify: true}

func TestHTTP2RequestGoesOutAsTyped(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		got := make(chan string, 3)
		url, _ := goServer(t, secure, http.HTTP2Config{}, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			long := len(r.Header.Get("Long"))
			r.Header.Del("Long")
			got <- fmt.Sprintln(r.Proto, r.Method, r.Host, r.RequestURI, r.Header, long, string(body))
		})
		plan := overHTTP2(quickly(3, load.Request{Method: "PUT", URL: url + "/a//../%2f?q=[|]", Body: "hi", Header: []load.Header{
			{Name: "X-A", Value: "1"}, {Name: "Host", Value: "shop.test"}, {Name: "X-A", Value: "2"},
			{Name: "Connection", Value: "keep-alive"}, {Name: "Long", Value: strings.Repeat("~", 40_000)},
		}}))
		plan.TLS = insecure
		r := run(t, plan)
		wantAll(t, r, r.Status[200], "answered")
		for range len(got) {
			if got, want := <-got, "HTTP/2.0 PUT shop.test /a//../%2f?q=[|] map[Content-Length:[2] X-A:[1 2]] 40000 hi\n"; got != want {
				t.Errorf("got  %swant %s", got, want)
			}
		}
	}
}

// A block that is encoded once refers to the table, which other requests change.
func TestHTTP2HeadersStayRightAsTheTableChanges(t *testing.T) {
	t.Parallel()
	for _, table := range []int{1, 200, 4096} {
		url, _ := goServer(t, false, http.HTTP2Config{MaxDecoderHeaderTableSize: table}, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Path") != r.URL.Path {
				w.WriteHeader(http.StatusConflict)
			}
		})
		request := func(path string, weight float64) load.Request {
			return load.Request{URL: url + path, Weight: weight, Header: []load.Header{{Name: "Path", Value: path}}}
		}
		r := run(t, overHTTP2(quickly(1000, request("/a", 10), request("/b", 10), request("/{{uuid}}", 1))))
		wantAll(t, r, r.Status[200], "answered")
	}
}

func TestHTTP2AnswersOfEveryShape(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("~", 100_000)
	head := func(p *peer, s uint32, fields ...string) {
		p.header(s, false, append([]string{":status", "200"}, fields...)...)
	}
	for name, c := range map[string]struct {
		method      string
		answer      func(p *peer, s uint32)
		status      load.Status
		failure     load.Failure
		connections int64
	}{
		"no body": {"", func(p *peer, s uint32) { p.answer(s, 418) }, 418, "", 1},
		"head":    {"HEAD", func(p *peer, s uint32) { p.header(s, true, ":status", "200", "content-length", "9") }, 200, "", 1},
		"interim": {"", func(p *peer, s uint32) { p.header(s, false, ":status", "103"); p.answer(s, 201) }, 201, "", 1},
		"padded": {"", func(p *peer, s uint32) {
			head(p, s, "content-length", "2")
			_ = p.WriteDataPadded(s, true, []byte("ok"), make([]byte, 9))
		}, 200, "", 1},
		"long header and trailer": {"", func(p *peer, s uint32) { head(p, s, "a", long); p.header(s, true, "b", long) }, 200, "", 1},
		"other frames": {"", func(p *peer, s uint32) {
			_, _ = p.WritePing(false, [8]byte{}), p.WriteRawFrame(0x77, 0, s, []byte("?"))
			p.answer(s, 200)
			_ = p.WriteRSTStream(s, http2.ErrCodeNo)
		}, 200, "", 1},
		"refused": {"", func(p *peer, s uint32) { _ = p.WriteRSTStream(s, http2.ErrCodeRefusedStream) }, 0, load.RefusedStream, 1},
		"reset":   {"", func(p *peer, s uint32) { head(p, s); _ = p.WriteRSTStream(s, http2.ErrCodeInternal) }, 0, load.StreamReset, 1},
		"short body": {"", func(p *peer, s uint32) {
			head(p, s, "content-length", "9")
			_ = p.WriteData(s, true, []byte("ok"))
		}, 0, load.Protocol, 1},
		"no status":      {"", func(p *peer, s uint32) { p.header(s, true, "a", "b") }, 0, load.Protocol, 1},
		"body first":     {"", func(p *peer, s uint32) { _ = p.WriteData(s, true, nil) }, 0, load.Protocol, 1},
		"endless header": {"", func(p *peer, s uint32) { head(p, s, "a", long, "b", long, "c", long) }, 0, load.Protocol, 3},
		"damaged header": {"", func(p *peer, s uint32) {
			_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: s, BlockFragment: []byte{0xff, 0x7f}, EndHeaders: true})
		}, 0, load.Protocol, 3},
		"cut":       {"", func(p *peer, s uint32) { head(p, s); p.conn.Close() }, 0, load.Reset, 3},
		"sent away": {"", func(p *peer, s uint32) { _ = p.WriteGoAway(s, http2.ErrCodeNo, nil); p.answer(s, 200) }, 200, "", 3},
		"thrown out": {"", func(p *peer, s uint32) {
			_ = p.WriteGoAway(s, http2.ErrCodeEnhanceYourCalm, nil)
			p.conn.Close()
		}, 0, load.Reset, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serveFrames(t, func(p *peer, stream uint32, _ int64) { c.answer(p, stream) })
			plan := overHTTP2(quickly(3, load.Request{Method: c.method, URL: s.url}))
			plan.Connections, plan.Streams = 1, 1
			r := run(t, plan)
			wantAll(t, r, r.Status[c.status]+r.Errors[c.failure], fmt.Sprint(c.status, " ", c.failure))
			if s.requests.Load() != 3 || s.connections.Load() != c.connections {
				t.Errorf("the server got %d requests on %d connections; want 3 on %d", s.requests.Load(), s.connections.Load(), c.connections)
			}
		})
	}
}

// With a table, the same bytes stand for another status each time that it changes.
func TestHTTP2AnswerIsNotTakenForAnEarlierOne(t *testing.T) {
	t.Parallel()
	s := serveFrames(t, func(p *peer, stream uint32, n int64) { p.answer(stream, 501+int(n-1)/3) })
	r := run(t, overHTTP2(quickly(9, load.Request{URL: s.url})))
	if r.Status[501] != 3 || r.Status[502] != 3 || r.Status[503] != 3 {
		t.Errorf("status %v", r.Status)
	}
}

func TestGoAwayFailsTheStreamsAfterItsLastAndSendsNoneAgain(t *testing.T) {
	t.Parallel()
	s := serveFrames(t, func(p *peer, stream uint32, n int64) {
		switch {
		case p.number > 1:
			p.answer(stream, 200)
		case n == 10:
			_ = p.WriteGoAway(7, http2.ErrCodeNo, nil)
			for stream := uint32(1); stream <= 7; stream += 2 {
				p.answer(stream, 201)
			}
		}
	})
	plan := overHTTP2(atOnce(50, load.Request{URL: s.url}))
	plan.Connections, plan.Streams = 1, 10
	r := run(t, plan)
	if s.requests.Load() != 50 || r.Status[201] != 4 || r.Errors[load.RefusedStream] != 6 || r.Status[200] != 40 {
		t.Errorf("the server got %d; status %v, errors %v", s.requests.Load(), r.Status, r.Errors)
	}
	// One GOAWAY after four requests is no reason to stop at four for good.
	if got := s.connections.Load(); got > 5 {
		t.Errorf("%d connections", got)
	}
}

// A server that renews its connections by age does this to a client that was paused.
func TestGoAwayBeforeTheFirstRequestCostsNone(t *testing.T) {
	t.Parallel()
	next := strings.TrimPrefix(serveFrames(t, func(p *peer, stream uint32, _ int64) { p.answer(stream, 200) }).url, "http://")
	var connections atomic.Int64
	l := listen(t, "127.0.0.1:0")
	accept(t, l, func(conn net.Conn) {
		if connections.Add(1) == 1 {
			var frames bytes.Buffer
			f := http2.NewFramer(&frames, nil)
			_, _ = f.WriteSettings(), f.WriteGoAway(0, http2.ErrCodeNo, nil)
			_, _ = frames.WriteTo(conn)
			_, _ = io.Copy(io.Discard, conn)
		} else if server, err := net.Dial("tcp", next); err == nil {
			defer server.Close()
			go func() { _, _ = io.Copy(conn, server) }()
			_, _ = io.Copy(server, conn)
		}
	})
	r := run(t, overHTTP2(atOnce(20, load.Request{URL: "http://" + l.Addr().String()})))
	wantAll(t, r, r.Status[200], "answered")
}

func TestServerThatSendsEveryConnectionAwayIsNotDialledInALoop(t *testing.T) {
	t.Parallel()
	var connections atomic.Int64
	l := listen(t, "127.0.0.1:0")
	accept(t, l, func(conn net.Conn) {
		connections.Add(1)
		f := http2.NewFramer(conn, nil)
		_, _ = f.WriteSettings(), f.WriteGoAway(0, http2.ErrCodeNo, nil)
		_, _ = io.Copy(io.Discard, conn)
	})
	r := run(t, overHTTP2(quickly(20, load.Request{URL: "http://" + l.Addr().String()})))
	if wantAll(t, r, r.Errors[load.RefusedStream], "refused"); connections.Load() > 20+2 {
		t.Errorf("%d connections", connections.Load())
	}
}

func TestWaitForAStreamIsInTheLatencyOnly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ours, servers int }{"our limit": {2, 100}, "the server's": {0, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var now, over atomic.Int64
			url, _ := goServer(t, false, http.HTTP2Config{MaxConcurrentStreams: c.servers}, func(http.ResponseWriter, *http.Request) {
				if now.Add(1) > 2 {
					over.Add(1)
				}
				time.Sleep(100 * time.Millisecond)
				now.Add(-1)
			})
			plan := overHTTP2(quickly(40, load.Request{URL: url}))
			plan.Connections, plan.Streams = 1, c.ours
			r := run(t, plan)
			wantAll(t, r, r.Status[200], "answered")
			if (r.ServerStreams == 2) != (c.servers == 2) {
				t.Errorf("the server's limit is given as %d", r.ServerStreams)
			}
			latency, service, late := r.Latency.Quantile(0.9), r.ServiceTime.Quantile(0.5), r.Lateness.Quantile(0.9)
			if latency < 1700*time.Millisecond || service > latency/3 || late > latency/2 || r.Waited < 30 || over.Load() > 0 {
				t.Errorf("latency %s, service time %s, lateness %s, %d waited, %d over the limit", latency, service, late, r.Waited, over.Load())
			}
		})
	}
}

func TestFullConnectionsAreJoinedByMore(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	all.Add(30)
	url, connections := goServer(t, false, http.HTTP2Config{MaxConcurrentStreams: 3}, func(http.ResponseWriter, *http.Request) {
		all.Done()
		all.Wait()
	})
	r := run(t, overHTTP2(atOnce(30, load.Request{URL: url})))
	if wantAll(t, r, r.Status[200], "answered"); connections.Load() != 10 {
		t.Errorf("%d connections", connections.Load())
	}
}

func TestClosedLoopFillsEachStreamOfEachConnection(t *testing.T) {
	t.Parallel()
	var first sync.WaitGroup
	var served atomic.Int64
	first.Add(12)
	url, connections := goServer(t, false, http.HTTP2Config{}, func(http.ResponseWriter, *http.Request) {
		if served.Add(1) <= 12 {
			first.Done()
			first.Wait()
		}
	})
	r := run(t, load.Plan{
		Requests: []load.Request{{URL: url}}, HTTP: load.HTTP2, Stages: []load.Stage{{Duration: load.Forever}},
		ClosedLoop: true, Count: 500, Connections: 3, Streams: 4, Timeout: patience,
	})
	if r.Status[200] != 500 || served.Load() != 500 || connections.Load() != 3 || r.Waited > 0 {
		t.Errorf("status %v, %d waited; the server got %d on %d connections", r.Status, r.Waited, served.Load(), connections.Load())
	}
}

func TestLargeBodiesPassBothWaysThroughFlowControl(t *testing.T) {
	t.Parallel()
	// 20 MiB is over a stream's window, and four of them are over the connection's.
	for secure, c := range map[bool]struct{ window, upload, answer int }{false: {1000, 100 << 10, 20 << 20}, true: {1 << 22, 1 << 20, 1 << 20}} {
		var body strings.Builder
		for i := 0; body.Len() < c.upload; i++ {
			fmt.Fprintln(&body, i)
		}
		config := http.HTTP2Config{MaxReceiveBufferPerStream: c.window, MaxReceiveBufferPerConnection: max(c.window, 1<<16)}
		url, connections := goServer(t, secure, config, func(w http.ResponseWriter, r *http.Request) {
			if got, _ := io.ReadAll(r.Body); sha256.Sum256(got) == sha256.Sum256([]byte(body.String())) {
				_, _ = w.Write(make([]byte, c.answer))
			}
		})
		plan := overHTTP2(atOnce(4, load.Request{URL: url, Body: body.String()}))
		plan.TLS = insecure
		r := run(t, plan)
		if wantAll(t, r, r.Status[200], "answered"); r.Bytes < 4*int64(c.answer) || connections.Load() != 1 {
			t.Errorf("%d bytes on %d connections", r.Bytes, connections.Load())
		}
	}
}

func TestUploadThatGetsNoWindowTimesOutAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	url, _ := goServer(t, false, http.HTTP2Config{MaxReceiveBufferPerStream: 1000}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/stuck":
			<-r.Context().Done()
		case "/early":
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
	})
	big := strings.Repeat("b", 1<<20)
	plan := overHTTP2(quickly(9, load.Request{URL: url + "/stuck", Body: big}, load.Request{URL: url + "/early", Body: big}, load.Request{URL: url}))
	plan.InOrder, plan.Timeout = true, 2*time.Second
	if r := run(t, plan); r.Errors[load.Timeout] != 3 || r.Status[307] != 3 || r.Status[200] != 3 {
		t.Errorf("status %v, errors %v", r.Status, r.Errors)
	}
}

func TestServerThatStopsReadingHoldsUpNeitherTheScheduleNorTheEnd(t *testing.T) {
	t.Parallel()
	finished := make(chan struct{})
	defer close(finished)
	s := serveFrames(t, func(p *peer, _ uint32, _ int64) {
		_ = p.WriteWindowUpdate(0, 1<<30)
		<-finished
	}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	r := run(t, load.Plan{
		Requests: []load.Request{{URL: s.url, Body: strings.Repeat("b", 32<<20)}}, HTTP: load.HTTP2,
		Stages: []load.Stage{load.Hold(50, time.Second)}, Timeout: 2 * time.Second,
	})
	if r.Failed() != 50 || r.Errors[load.Timeout] == 0 || r.Lateness.Quantile(0.9) > time.Second {
		t.Errorf("errors %v, not sent %v, lateness %s", r.Errors, r.NotSent, r.Lateness.Quantile(0.9))
	}
}

func TestTimeoutCancelsItsStreamAndOnlyASilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answers     func(p *peer, n int64) bool
		connections int64
	}{
		"one request hangs":   {func(_ *peer, n int64) bool { return n > 1 }, 1},
		"the connection dies": {func(p *peer, _ int64) bool { return p.number > 1 }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var answered atomic.Int64
			s := serveFrames(t, func(p *peer, stream uint32, n int64) {
				if c.answers(p, n) {
					answered.Add(1)
					p.answer(stream, 200)
				}
			})
			r := run(t, load.Plan{
				Requests: []load.Request{{URL: s.url}}, HTTP: load.HTTP2, Arrivals: load.Even,
				Stages: []load.Stage{load.Hold(10, 3*time.Second)}, Timeout: 1500 * time.Millisecond,
			})
			if r.Status[200] != answered.Load() || r.Status[200] < 5 || r.Errors[load.Timeout] != 30-r.Status[200] || s.connections.Load() != c.connections {
				t.Errorf("status %v, errors %v, on %d connections", r.Status, r.Errors, s.connections.Load())
			}
			waitFor(t, "a stream is cancelled", func() bool { return s.resets.Load() > 0 })
		})
	}
}

func TestErraticServerGetsEachRequestAtMostOnceAndAllAreAccountedFor(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			var answered atomic.Int64
			s := serveFrames(t, func(p *peer, stream uint32, n int64) {
				switch random := rand.New(rand.NewPCG(seed, uint64(n))); random.IntN(100) {
				case 0:
					p.conn.Close()
				case 1:
					_ = p.WriteGoAway(stream-min(stream, 2*random.Uint32N(2)), http2.ErrCodeNo, nil)
				case 2:
					_ = p.WriteRSTStream(stream, http2.ErrCode(random.IntN(9)))
				case 3:
					_ = p.WriteSettings(
						http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: random.Uint32N(20)},
						http2.Setting{ID: http2.SettingInitialWindowSize, Val: random.Uint32N(100)})
				case 4: // it hangs
				default:
					answered.Add(1)
					p.answer(stream, 200)
				}
			})
			var written int64
			r := run(t, load.Plan{
				Requests: []load.Request{{URL: s.url}, {URL: s.url + "/{{seq}}", Body: strings.Repeat("b", 300)}}, HTTP: load.HTTP2,
				Stages: []load.Stage{load.Hold(3000, time.Second)}, ClosedLoop: seed == 0, Connections: 4, Streams: 30, Timeout: 500 * time.Millisecond, Seed: seed,
				OnInterval: func(in *load.Interval) { written += in.Sent },
			})
			if written != r.ServiceTime.Count() || written > r.Scheduled-r.Unsent() || s.requests.Load() > written || r.Status[200] > answered.Load() || r.Status[200] == 0 {
				t.Errorf("%d written; the server got %d and answered %d; status %v, errors %v, not sent %v", written, s.requests.Load(), answered.Load(), r.Status, r.Errors, r.NotSent)
			}
		})
	}
}

func TestHTTP2NeverFallsBack(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	count := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			served.Add(1)
		}
	})
	for want, s := range map[string]*httptest.Server{"is not HTTP/2": httptest.NewServer(count), "does not offer HTTP/2": httptest.NewTLSServer(count)} {
		defer s.Close()
		plan := overHTTP2(quickly(3, load.Request{URL: s.URL}))
		plan.TLS = insecure
		r := run(t, plan)
		if wantAll(t, r, r.Errors[load.Protocol], "protocol errors"); !strings.Contains(r.Details[load.Protocol], want) || served.Load() > 0 {
			t.Errorf("the server got %d; details %v", served.Load(), r.Details)
		}
	}
}

func TestHTTP2WithoutAConnection(t *testing.T) {
	t.Parallel()
	r := run(t, overHTTP2(quickly(5, load.Request{URL: "http://" + testprog.FreeAddress(t)})))
	wantAll(t, r, r.Errors[load.Refused], "refused")

	mute := listen(t, "127.0.0.1:0")
	accept(t, mute, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	plan := overHTTP2(quickly(6, load.Request{URL: "http://" + mute.Addr().String()}, load.Request{URL: "https://" + mute.Addr().String()}))
	plan.InOrder, plan.Timeout = true, 2*time.Second
	r = run(t, plan)
	wantAll(t, r, r.NotSent[load.ConnectTimeout], "not sent")
}

func TestHTTP2WithoutKeepAlive(t *testing.T) {
	t.Parallel()
	url, connections := goServer(t, false, http.HTTP2Config{}, func(http.ResponseWriter, *http.Request) {})
	plan := overHTTP2(quickly(20, load.Request{URL: url}))
	plan.NoKeepAlive = true
	r := run(t, plan)
	if wantAll(t, r, r.Status[200], "answered"); connections.Load() != 20 {
		t.Errorf("%d connections", connections.Load())
	}
}

func TestCancellingEndsTheStreamsInFlight(t *testing.T) {
	t.Parallel()
	s := serveFrames(t, func(*peer, uint32, int64) {})
	ctx, cancel := context.WithCancel(t.Context())
	r, err := load.Run(ctx, load.Plan{
		Requests: []load.Request{{URL: s.url}}, HTTP: load.HTTP2, Stages: []load.Stage{load.Hold(200, load.Forever)},
		Connections: 2, Streams: 5, Timeout: 10 * time.Minute,
		OnInterval: func(in *load.Interval) {
			if s.requests.Load() == 10 && in.Outstanding > 10 {
				cancel()
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	if checkAccounts(t, r); r.Errors[load.Unfinished] != 10 || r.NotSent[load.Interrupted] != r.Scheduled-10 {
		t.Errorf("errors %v, not sent %v", r.Errors, r.NotSent)
	}
}
