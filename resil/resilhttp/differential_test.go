package resilhttp_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

// A script is what both ends do in one exchange. Its pauses are multiples of
// 200 ms, so that nothing ends in the 50 ms that the middleware keeps back.
type script struct {
	Method         string
	Upload         []piece
	Streamed       bool // the request has no GetBody
	UploadBreaks   bool
	RequestTrailer bool
	CancelAt       time.Duration

	IdleClose     bool // the server closes the reused connection as the request arrives
	AnswersEarly  bool
	Hints         bool
	Think         time.Duration
	Status        int
	Length        bool
	Download      []piece
	Copies        bool // with io.Copy, which takes the writer's ReadFrom
	Flushes       bool
	Aborts        bool
	Trailer       bool
	StopsWhenTold bool // the handler just returns when its context ends
}

type piece struct {
	After time.Duration
	Size  int
}

func (p piece) bytes() []byte { return bytes.Repeat([]byte{byte('a' + p.Size%26)}, p.Size) }

func drawScript(r *rand.Rand, http2 bool) script {
	oneIn := func(n int) bool { return r.IntN(n) == 0 }
	pause := func() time.Duration { return []time.Duration{0, 0, 0, 200, 400, 1000}[r.IntN(6)] * ms }
	pieces := func() (all []piece) {
		for range r.IntN(4) {
			all = append(all, piece{pause(), []int{1, 700, 5000, 100_000}[r.IntN(4)]})
		}
		return all
	}
	s := script{
		Method: []string{"GET", "GET", "HEAD", "POST", "POST", "PUT"}[r.IntN(6)], Think: pause(), Download: pieces(),
		Status: []int{200, 200, 200, 200, 201, 404, 429, 503}[r.IntN(8)], Length: oneIn(3), Copies: oneIn(3), Flushes: oneIn(2),
		Hints: oneIn(8), Aborts: oneIn(8), Trailer: oneIn(3), StopsWhenTold: !oneIn(3), IdleClose: !http2 && oneIn(6),
	}
	if s.Method[0] == 'P' {
		s.Upload, s.Streamed, s.AnswersEarly = pieces(), oneIn(2), oneIn(5)
		s.UploadBreaks, s.RequestTrailer = s.Streamed && !s.AnswersEarly && oneIn(6), s.Streamed && oneIn(2)
	}
	if s.AnswersEarly { // A large upload would race with the answer, with or without us.
		s.Upload, s.Streamed, s.RequestTrailer = []piece{{Size: 700}}, false, false
	}
	if oneIn(6) {
		s.CancelAt = time.Duration(100+400*r.IntN(3)) * ms
	}
	return s
}

func (s script) serve(w http.ResponseWriter, r *http.Request) {
	wait := func(d time.Duration) bool {
		var told <-chan struct{}
		if s.StopsWhenTold {
			told = r.Context().Done()
		}
		select {
		case <-time.After(d):
			return true
		case <-told:
			return false
		}
	}
	if !s.AnswersEarly {
		got, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Got", fmt.Sprintf("%x %s", sha256.Sum256(got), r.Trailer.Get("Sum")))
	}
	if s.Hints {
		w.WriteHeader(http.StatusEarlyHints)
	}
	if !wait(s.Think) {
		return
	}
	if total := 0; s.Length {
		for _, p := range s.Download {
			total += p.Size
		}
		w.Header().Set("Content-Length", strconv.Itoa(total))
	}
	if s.Status != http.StatusOK {
		w.WriteHeader(s.Status)
	}
	for i, p := range s.Download {
		if !wait(p.After) {
			return
		}
		if s.Aborts && i == len(s.Download)-1 {
			panic(http.ErrAbortHandler)
		}
		if s.Copies {
			_, _ = io.Copy(w, io.LimitReader(bytes.NewReader(p.bytes()), int64(p.Size)))
		} else {
			_, _ = w.Write(p.bytes())
		}
		if s.Flushes {
			w.(http.Flusher).Flush()
		}
	}
	if s.Trailer {
		w.Header().Set(http.TrailerPrefix+"End", "reached")
	}
}

func (s script) request(ctx context.Context) *http.Request {
	var whole []byte
	for _, p := range s.Upload {
		whole = append(whole, p.bytes()...)
	}
	req, _ := http.NewRequestWithContext(ctx, s.Method, "http://risk.test/play", bytes.NewReader(whole))
	if !s.Streamed {
		return req
	}
	body, writer := io.Pipe()
	req.Body, req.GetBody, req.ContentLength = body, nil, -1
	if s.RequestTrailer {
		req.Trailer = http.Header{"Sum": nil}
	}
	go func() {
		for _, p := range s.Upload {
			time.Sleep(p.After)
			_, _ = writer.Write(p.bytes())
		}
		if s.RequestTrailer {
			_, _ = writer.Write([]byte(".")) // By now the headers have gone out.
			req.Trailer.Set("Sum", "set at the end")
		}
		if s.UploadBreaks {
			writer.CloseWithError(errors.New("the uploader left"))
		}
		writer.Close()
	}()
	return req
}

// play returns all that the caller got.
func (s script) play(t *testing.T, http2, guarded bool) (got string, err error) {
	synctest.Test(t, func(t *testing.T) {
		var protocols http.Protocols
		protocols.SetHTTP1(!http2)
		protocols.SetUnencryptedHTTP2(http2)
		network := guardtest.NewPipes()
		pool := &http.Transport{Protocols: &protocols, DialContext: network.Dial}
		client, handler, rig := &http.Client{Transport: pool}, http.Handler(http.HandlerFunc(s.serve)), guardtest.New(t, resil.Policy{})
		if guarded {
			client.Transport, handler = resilhttp.Transport(rig.Guard, pool), serving(t, rig, resil.Limits{}, s.serve)
		}
		var hits atomic.Int32
		server := &http.Server{Protocols: &protocols, ErrorLog: quietLog, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch hit := hits.Add(1); {
			case hit == 2 && s.IdleClose:
				hangUp(w)
			case hit > 1:
				handler.ServeHTTP(w, r)
			}
		})}
		go func() { _ = server.Serve(network) }()
		defer func() {
			time.Sleep(time.Minute)
			if end := rig.Read(); guarded && (end["in_flight"]+end["requests_in_flight"] != 0 || end.Total("attempts_total") < float64(hits.Load())) {
				t.Errorf("%+v: after %d requests, the metrics are %v", s, hits.Load(), end)
			}
			pool.CloseIdleConnections()
			_ = server.Close()
		}()
		if _, err := client.Get("http://risk.test/warm"); err != nil {
			t.Fatal(err)
		}

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if s.CancelAt > 0 {
			time.AfterFunc(s.CancelAt, cancel)
		}
		if !guarded {
			time.AfterFunc(rig.Policy().Timeout, cancel)
		}
		got, err = receive(client.Do(s.request(ctx)))
	})
	return got, err
}

func receive(resp *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.Header.Get("X-Deadline-Spent") != "" {
		err = errors.New(resp.Status)
	}
	return fmt.Sprintf("%s %v %d bytes %x %v", resp.Status, resp.Header, len(body), sha256.Sum256(body), resp.Trailer), err
}

func TestDefaultsGiveWhatPlainHTTPGives(t *testing.T) {
	succeeded, failed := 0, 0
	for seed := range uint64(600) {
		http2 := seed%2 == 1
		s := drawScript(rand.New(rand.NewPCG(seed, 0)), http2)
		plain, plainErr := s.play(t, http2, false)
		ours, err := s.play(t, http2, true)
		if plainErr == nil {
			succeeded++
		} else {
			failed++
		}
		if (err == nil) != (plainErr == nil) || err == nil && ours != plain {
			t.Errorf("seed %d: %+v\nplain: %s, %v\nours:  %s, %v", seed, s, plain, plainErr, ours, err)
		}
	}
	if min(succeeded, failed) < 100 {
		t.Errorf("%d plain calls succeeded and %d failed, which tests too little of one kind", succeeded, failed)
	}
}
