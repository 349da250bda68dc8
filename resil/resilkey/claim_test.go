package resilkey

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A slowLink gets one write to its store only after a delay, when the writer has given up.
type slowLink struct {
	Store
	delay atomic.Int64 // of the next write
}

func (l *slowLink) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) ([]byte, error) {
	delay := time.Duration(l.delay.Swap(0))
	if delay == 0 {
		return l.Store.Swap(ctx, key, old, next, ttl)
	}
	time.AfterFunc(delay, func() { _, _ = l.Store.Swap(context.Background(), key, old, next, ttl) })
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAClaimThatLandsLateBlocksNobody(t *testing.T) {
	// The claim lands before its writer gives up, just after, and after it has been withdrawn.
	for _, delay := range []time.Duration{time.Millisecond, 1200 * time.Millisecond, 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			store := NewMemory(0)
			link := &slowLink{Store: store}
			p, other := start(t, Config{Store: link}, charge), start(t, Config{Store: store}, charge)
			link.delay.Store(int64(delay))
			want(t, p.post("k"), 503, "cannot be reached")
			time.Sleep(max(delay, time.Second))
			want(t, other.serve(request("ann", "k", "19.99")), 201, "19.99")
			want(t, p.serve(request("ann", "k", "19.99")), 201, "19.99")
			p.wantRuns(0)
		})
	}
}

func TestAProcessTakesOverItsOwnLateClaimAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &slowLink{Store: NewMemory(0)}
		p := start(t, Config{Store: link}, slowCharge(5*time.Second))
		link.delay.Store(int64(time.Millisecond))
		want(t, p.post("k"), 503, "cannot be reached")
		want(t, p.post("k"), 201, "charged")
		want(t, p.post("k"), 201, "charged")
		p.wantRuns(1)
	})
}

func TestAReleasedKeyIsFreeDespiteALateRenewalOrAFailedRelease(t *testing.T) {
	for name, trouble := range map[string]func(*process, *slowLink){
		"late renewal": func(_ *process, l *slowLink) {
			l.delay.Store(int64(3 * time.Second))
			time.Sleep(9 * time.Second)
		},
		"failed release": func(p *process, _ *slowLink) { p.link.down.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := NewMemory(0)
				link := &slowLink{Store: store}
				var p *process
				p = start(t, Config{Store: link}, func(w http.ResponseWriter, r *http.Request) {
					trouble(p, link)
					Release(r.Context())
					w.WriteHeader(http.StatusBadGateway)
				})
				want(t, p.post("k"), 502, "")
				p.link.down.Store(false)
				time.Sleep(2 * time.Second)
				want(t, start(t, Config{Store: store}, charge).post("k"), 201, "charged")
			})
		})
	}
}

func TestWithdrawalsAreBoundedAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, Config{}, charge)
		p.link.down.Store(true)
		for i := range maxWithdrawing + 5 {
			p.post(fmt.Sprint(i))
		}
		for _, want := range []int{maxWithdrawing, 0} {
			p.keys.claims.mu.Lock()
			if got := len(p.keys.claims.withdrawing); got != want {
				t.Errorf("%d claims are being withdrawn, want %d", got, want)
			}
			p.keys.claims.mu.Unlock()
			p.link.down.Store(false)
			time.Sleep(time.Second)
		}
	})
}
