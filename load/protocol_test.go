package load_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/load"
)

func TestAnswersOfEveryShape(t *testing.T) {
	t.Parallel()
	const head = "HTTP/1.1 200 OK\r\n"
	big := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		method, answer string
		closes         bool // the server hangs up after it
		status         load.Status
		failure        load.Failure
		connections    int
	}{
		"sized":                {answer: okAnswer, status: 200, connections: 1},
		"large":                {answer: head + "Content-Length: 1048576\r\n\r\n" + big, status: 200, connections: 1},
		"chunked":              {answer: head + "Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nok\r\n100000\r\n" + big + "\r\n0\r\nSum: 1\r\n\r\n", status: 200, connections: 1},
		"head":                 {method: "HEAD", answer: head + "Content-Length: 99\r\n\r\n", status: 200, connections: 1},
		"no content":           {answer: "HTTP/1.1 204 No Content\r\n\r\n", status: 204, connections: 1},
		"not modified":         {answer: "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", status: 304, connections: 1},
		"interim":              {answer: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okAnswer, status: 200, connections: 1},
		"redirect":             {answer: "HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n", status: 302, connections: 1},
		"large header":         {answer: head + "Set-Cookie: a=" + big[:100_000] + "\r\nContent-Length: 0\r\n\r\n", status: 200, connections: 1},
		"connection close":     {answer: head + "Connection: close\r\nContent-Length: 0\r\n\r\n", status: 200, connections: 3},
		"until close":          {answer: "HTTP/1.0 200 OK\r\n\r\nok", closes: true, status: 200, connections: 3},
		"two answers":          {answer: okAnswer + "HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n", status: 200, connections: 3},
		"cut body":             {answer: head + "Content-Length: 9\r\n\r\nok", closes: true, failure: load.Reset, connections: 3},
		"cut chunk":            {answer: head + "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", closes: true, failure: load.Reset, connections: 3},
		"cut header":           {answer: head + "Content-Le", closes: true, failure: load.Reset, connections: 3},
		"bad chunk":            {answer: head + "Transfer-Encoding: chunked\r\n\r\nzz\r\n", failure: load.Protocol, connections: 3},
		"not HTTP":             {answer: "-ERR unknown command 'GET'\r\n", failure: load.Protocol, connections: 3},
		"lines without CR":     {answer: "HTTP/1.1 200 OK\nContent-Length: 0\n\n", status: 200, connections: 1},
		"no reason":            {answer: "HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n", status: 200, connections: 1},
		"long trailer":         {answer: head + "Transfer-Encoding: chunked\r\nTrailer: Content-Type, Sig\r\n\r\n0\r\nSig: " + big[:70_000] + "\r\n\r\n", status: 200, connections: 1},
		"long extension":       {answer: head + "Transfer-Encoding: chunked\r\n\r\n2;a=" + big[:9000] + "\r\nok\r\n0\r\n\r\n", status: 200, connections: 1},
		"two codings":          {answer: head + "Transfer-Encoding: gzip, Chunked\r\n\r\n2\r\nzz\r\n0\r\n\r\n", status: 200, connections: 1},
		"codings in two lines": {answer: head + "Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", status: 200, connections: 1},
		"coding until close":   {answer: head + "Transfer-Encoding: gzip\r\nContent-Length: 99\r\n\r\nzz", closes: true, status: 200, connections: 3},
		"identity":             {answer: head + "Transfer-Encoding: identity\r\nContent-Length: 2\r\n\r\nok", status: 200, connections: 1},
		"chunks and length":    {answer: head + "Content-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", status: 200, connections: 1},
		"length repeated":      {answer: head + "Content-Length: 2, 2\r\ncontent-length:2\r\n\r\nok", status: 200, connections: 1},
		"folded header":        {answer: head + "X: a\r\n b\r\nContent-Length: 0\r\n\r\n", status: 200, connections: 1},
		"blank line first":     {answer: "\r\n" + okAnswer, status: 200, connections: 1},
		"close in a list":      {answer: head + "Connection: Upgrade, Close\r\nContent-Length: 0\r\n\r\n", status: 200, connections: 3},
		"1.0 kept alive":       {answer: "HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n", status: 200, connections: 1},
		"binary":               {answer: "\x00\x00\x00\x04", failure: load.Protocol, connections: 3},
		"endless header":       {answer: head + "X: " + big, failure: load.Protocol, connections: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t, func(conn net.Conn, r received) bool { return answer(c.answer)(conn, r) && !c.closes })
			plan := quickly(3, load.Request{Method: c.method, URL: s.url})
			plan.Connections = 1
			r := run(t, plan)
			wantAll(t, r, r.Status[c.status]+r.Errors[c.failure], fmt.Sprint(c.status, " ", c.failure))
			if len(s.requests()) != 3 || s.connectionCount() != c.connections {
				t.Errorf("the server got %d requests on %d connections; want 3 on %d", len(s.requests()), s.connectionCount(), c.connections)
			}
		})
	}
}

func TestMalformedHeaderIsToldFromAnotherProtocol(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok": "header is malformed",
		"-ERR unknown command\r\n": "not HTTP",
	} {
		r := run(t, quickly(1, load.Request{URL: serve(t, answer(text)).url}))
		if got := r.Details[load.Protocol]; !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestTricklingBodyTimesOut(t *testing.T) {
	t.Parallel()
	s := serve(t, func(conn net.Conn, r received) bool {
		for text := "HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"; answer(text)(conn, r); text = "x" {
			time.Sleep(20 * time.Millisecond)
		}
		return false
	})
	plan := quickly(1, load.Request{URL: s.url})
	plan.Timeout = 2 * time.Second
	r := run(t, plan)
	wantAll(t, r, r.Errors[load.Timeout], "timeouts")
}

func TestIdleConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	t.Parallel()
	for _, lastWord := range []string{"", "HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"} {
		t.Run(lastWord, func(t *testing.T) {
			t.Parallel()
			s := serve(t, func(conn net.Conn, r received) bool {
				answer(okAnswer)(conn, r)
				time.Sleep(10 * time.Millisecond)
				answer(lastWord)(conn, r)
				return false
			})
			r := run(t, load.Plan{Requests: []load.Request{{URL: s.url}}, Stages: []load.Stage{load.Hold(0.7, 3*time.Second)}, Arrivals: load.Even})
			wantAll(t, r, r.Status[200], "answered")
		})
	}
}

func TestWithoutKeepAliveEachRequestHasItsOwnConnection(t *testing.T) {
	t.Parallel()
	s := serve(t, answer(okAnswer))
	plan := quickly(20, load.Request{URL: s.url})
	plan.NoKeepAlive, plan.Connections = true, 2
	r := run(t, plan)
	wantAll(t, r, r.Status[200], "answered")
	if s.connectionCount() != 20 || !s.requests()[0].Close {
		t.Errorf("%d connections for:\n%s", s.connectionCount(), s.requests()[0].raw)
	}
}

func TestBodiesArriveWhole(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 10, 16_000, 1 << 20} {
		for _, header := range [][]load.Header{nil, {{Name: "Transfer-Encoding", Value: "chunked"}}} {
			s := serve(t, answer(okAnswer))
			body := strings.Repeat("b", size)
			plan := quickly(2, load.Request{Method: "PUT", URL: s.url + "/{{seq}}", Header: header, Body: body})
			plan.Connections = 1
			r := run(t, plan)
			wantAll(t, r, r.Status[200], "answered")
			for _, got := range s.requests() {
				if got.body != body || len(got.TransferEncoding) != len(header) {
					t.Errorf("sent %d bytes with %v; got %d with %v", size, header, len(got.body), got.TransferEncoding)
				}
			}
		}
	}
}

func TestAnswerBeforeTheEndOfAnUploadCountsWhenItComes(t *testing.T) {
	t.Parallel()
	for _, status := range []load.Status{200, 307, 413} {
		l, finished := listen(t, "127.0.0.1:0"), make(chan struct{})
		defer close(finished)
		accept(t, l, func(conn net.Conn) {
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			fmt.Fprintf(conn, "HTTP/1.1 %s Early\r\nContent-Length: 0\r\n\r\n", status)
			<-finished
		})
		plan := quickly(2, load.Request{URL: "http://" + l.Addr().String(), Body: strings.Repeat("b", 16<<20)})
		plan.Connections = 1
		r := run(t, plan)
		if wantAll(t, r, r.Status[status], status.String()); r.Elapsed > patience/2 {
			t.Errorf("%s: the run took %s", status, r.Elapsed)
		}
	}
}

func TestRedirectAfterAWholeUploadKeepsTheConnection(t *testing.T) {
	t.Parallel()
	s := serve(t, func(conn net.Conn, r received) bool {
		time.Sleep(20 * time.Millisecond)
		return answer("HTTP/1.1 303 See Other\r\nContent-Length: 0\r\n\r\n")(conn, r)
	})
	plan := quickly(10, load.Request{URL: s.url, Body: strings.Repeat("b", 100_000)})
	plan.Connections = 1
	if r := run(t, plan); r.Status[303] != 10 || s.connectionCount() > 3 {
		t.Errorf("status %v on %d connections", r.Status, s.connectionCount())
	}
}

func TestServerThatAnswersFirstStillGetsTheWholeUpload(t *testing.T) {
	t.Parallel()
	l, got := listen(t, "127.0.0.1:0"), make(chan int64, 1)
	accept(t, l, func(conn net.Conn) {
		request, _ := http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, okAnswer)
		n, _ := io.Copy(io.Discard, request.Body)
		got <- n
	})
	run(t, quickly(1, load.Request{URL: "http://" + l.Addr().String(), Body: strings.Repeat("b", 16<<20)}))
	if n := <-got; n != 16<<20 {
		t.Errorf("the server got %d bytes", n)
	}
}

func TestRefusedConnection(t *testing.T) {
	t.Parallel()
	r := run(t, quickly(5, load.Request{URL: "http://" + testprog.FreeAddress(t)}))
	wantAll(t, r, r.Errors[load.Refused], "refused")
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	host := "[::1]"
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		// A machine without IPv6 still takes an address in its notation.
		l, host = listen(t, "127.0.0.1:0"), "[::ffff:127.0.0.1]"
	}
	s := serveOn(t, l, answer(okAnswer))
	host += fmt.Sprint(":", l.Addr().(*net.TCPAddr).Port)
	r := run(t, quickly(3, load.Request{URL: "http://" + host}))
	wantAll(t, r, r.Status[200], "answered")
	if got := s.requests()[0].Host; got != host {
		t.Errorf("Host is %s", got)
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	start := func(clients tls.ClientAuthType) *httptest.Server {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
		s.TLS, s.Config.ErrorLog = &tls.Config{ClientAuth: clients}, log.New(io.Discard, "", 0)
		s.StartTLS()
		t.Cleanup(s.Close)
		return s
	}
	open, strict := start(tls.NoClientCert), start(tls.RequireAnyClientCert)
	ours := x509.NewCertPool()
	ours.AddCert(open.Certificate())
	for name, c := range map[string]struct {
		url    string
		config *tls.Config
		detail string
	}{
		"own authority":         {open.URL, &tls.Config{RootCAs: ours}, ""},
		"insecure":              {open.URL, &tls.Config{InsecureSkipVerify: true}, ""},
		"unknown authority":     {open.URL, &tls.Config{RootCAs: x509.NewCertPool()}, "unknown authority"},
		"client certificate":    {strict.URL, &tls.Config{RootCAs: ours, Certificates: strict.TLS.Certificates}, ""},
		"no client certificate": {strict.URL, &tls.Config{RootCAs: ours}, "certificate required"},
	} {
		served.Store(0)
		plan := quickly(3, load.Request{URL: c.url})
		plan.TLS, plan.Connections = c.config, 1
		r := run(t, plan)
		if c.detail == "" {
			wantAll(t, r, r.Status[200], name)
		} else {
			wantAll(t, r, r.Errors[load.TLS], name)
		}
		if served.Load() != r.Status[200] || !strings.Contains(r.Details[load.TLS], c.detail) {
			t.Errorf("%s: the server got %d; details %v", name, served.Load(), r.Details)
		}
	}
}

func TestHandshakeThatHangsEndsAtTheTimeout(t *testing.T) {
	t.Parallel()
	l := listen(t, "127.0.0.1:0")
	accept(t, l, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	plan := quickly(2, load.Request{URL: "https://" + l.Addr().String()})
	plan.Timeout = 2 * time.Second
	r := run(t, plan)
	wantAll(t, r, r.NotSent[load.ConnectTimeout], "not sent")
}

func TestEachAnswerOnAConnectionIsReadForItself(t *testing.T) {
	t.Parallel()
	answers := []string{okAnswer, okAnswer, "HTTP/1.1 503 No\r\nContent-Length: 2\r\n\r\nno", okAnswer,
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok", okAnswer}
	s := serve(t, func(conn net.Conn, r received) bool { return answer(answers[r.number-1])(conn, r) })
	plan := quickly(len(answers), load.Request{URL: s.url})
	plan.Connections = 1
	if r := run(t, plan); r.Status[200] != 5 || r.Status[503] != 1 || s.connectionCount() != 2 {
		t.Errorf("status %v, errors %v, on %d connections", r.Status, r.Errors, s.connectionCount())
	}
}

func TestEarlierRequestsTimeoutDoesNotCutOffTheNext(t *testing.T) {
	t.Parallel()
	s := serve(t, func(conn net.Conn, r received) bool {
		time.Sleep(time.Duration(r.number-1) * 600 * time.Millisecond)
		return answer(okAnswer)(conn, r)
	})
	// The first would have timed out at 2 s, while the second waits from 1.7 to 2.3 s.
	plan := load.Plan{Requests: []load.Request{{URL: s.url}}, Arrivals: load.Even, Timeout: 2 * time.Second,
		Stages: []load.Stage{load.Hold(0.6, 1700*time.Millisecond), load.Hold(100, 10*time.Millisecond)}}
	r := run(t, plan)
	wantAll(t, r, r.Status[200], "answered")
}
