package resilkey

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
)

func TestAHandlerPastItsTimeoutIsBelievedOnlyIfItFinished(t *testing.T) {
	type ctx = context.Context
	type writer = http.ResponseWriter
	const stopped = "stopped before it had finished"
	for name, c := range map[string]struct {
		handler func(ctx, writer)
		status  int
		body    string
	}{
		"returns with nothing": {func(c ctx, _ writer) { <-c.Done() }, 504, stopped},
		"returns after a status": {func(c ctx, w writer) {
			w.WriteHeader(http.StatusCreated)
			<-c.Done()
		}, 504, stopped},
		"stops between rows": {func(c ctx, w writer) {
			for c.Err() == nil {
				time.Sleep(7 * time.Second)
				fmt.Fprintln(w, "row")
			}
		}, 504, stopped},
		"asks for the cause": {func(c ctx, _ writer) {
			for context.Cause(c) == nil {
				time.Sleep(7 * time.Second)
			}
		}, 504, stopped},
		"waits on a child": {func(c ctx, w writer) {
			child, cancel := context.WithTimeout(c, time.Hour)
			defer cancel()
			w.Header().Set("Content-Length", "8")
			fmt.Fprint(w, "half")
			<-child.Done()
		}, 504, stopped},
		"has a framework's 200": {func(c ctx, w writer) {
			<-c.Done()
			w.WriteHeader(http.StatusOK)
		}, 504, stopped},
		"has a compressor's 200": {func(c ctx, w writer) {
			w.Header().Set("Content-Encoding", "gzip")
			defer gzip.NewWriter(w).Close()
			<-c.Done()
		}, 504, stopped},
		"begins late, and then stops": {func(c ctx, w writer) {
			time.Sleep(time.Minute)
			for fmt.Fprintln(w, "row"); c.Err() == nil; {
				fmt.Fprintln(w, "row")
			}
		}, 504, stopped},
		"flushes a buffer as it gives up": {func(c ctx, w writer) {
			<-c.Done()
			w.Header().Set("Content-Length", "6")
			fmt.Fprint(w, "a part")
		}, 504, stopped},
		"falls back": {func(c ctx, w writer) {
			g, _ := resil.NewRegistry("a").Guard("b", resil.Policy{Timeout: time.Hour})
			got, _ := resil.DoOr(c, g, func(c ctx) (string, error) { <-c.Done(); return "", c.Err() }, resil.Default("queued"))
			fmt.Fprint(w, got)
		}, 200, "queued"},
		"never looks, and writes throughout": {func(_ ctx, w writer) {
			fmt.Fprint(w, "first ")
			time.Sleep(time.Minute)
			fmt.Fprint(w, "last")
		}, 200, "first last"},
		"looks in time, and writes nothing": {func(c ctx, _ writer) {
			if c.Err() == nil {
				time.Sleep(time.Minute)
			}
		}, 200, ""},
		"has written all that it declared": {func(c ctx, w writer) {
			w.Header().Set("Content-Length", "4")
			fmt.Fprint(w, "paid")
			<-c.Done()
		}, 200, "paid"},
		"has answered 204": {func(c ctx, w writer) {
			w.WriteHeader(http.StatusNoContent)
			<-c.Done()
		}, 204, ""},
		"answers 201 for itself": {func(c ctx, w writer) {
			<-c.Done()
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, "all")
		}, 201, "all"},
		"has failed": {func(c ctx, w writer) {
			http.Error(w, "declined", http.StatusPaymentRequired)
			<-c.Done()
		}, 402, "declined"},
	} {
		for _, admitted := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", admitted), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := start(t, Config{}, func(w writer, r *http.Request) { c.handler(r.Context(), w) })
					if admitted {
						p.admitBy(resil.Limits{})
					}
					want(t, p.post("k"), c.status, c.body)
					want(t, p.post("k"), c.status, c.body)
					p.wantRuns(1)
				})
			})
		}
	}
}

func TestAReleasedKeyThatTimedOutFailsAndRunsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, Config{}, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			Release(r.Context())
		})
		want(t, p.post("k"), 504, "had no effect")
		want(t, p.post("k"), 504, "had no effect")
		p.wantRuns(2)
	})
}

func TestTheCallerOfALostClaimIsSentToTheNewHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Store: NewMemory(0), Timeout: time.Hour}
		late := start(t, config, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		var wg sync.WaitGroup
		wg.Go(func() { want(t, late.post("k"), 409, "taken over") })
		synctest.Wait()
		late.link.down.Store(true)
		time.Sleep(31 * time.Second)
		want(t, start(t, config, charge).post("k"), 201, "charged")
		late.link.down.Store(false)
		wg.Wait()
		want(t, late.post("k"), 201, "charged")
	})
}

func TestAResponseThatIsCutShortOnItsWayBreaksTheConnection(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, listen listener) {
		for _, size := range []int{4, 10_000} {
			p := start(t, Config{Timeout: 200 * time.Millisecond, MaxResponse: 100}, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.WriteString(w, strings.Repeat("x", size))
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			})
			site := listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer func() { _ = recover() }() // as a router's middleware does
				p.handler.ServeHTTP(w, r)
			}))
			if resp, err := site.Client().Do(site.request("k", nil)); err == nil {
				body, err := io.ReadAll(resp.Body)
				if resp.Body.Close(); err == nil {
					t.Errorf("got a clean %d with %d bytes", resp.StatusCode, len(body))
				}
			}
			site.want(site.request("k", nil), 504, "stopped")
			p.wantRuns(1)
		}
	})
}
