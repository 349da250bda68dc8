package scrape

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// usualPaths are tried in turn on a source that names no path.
var usualPaths = []string{"/metrics", "/actuator/prometheus", "/stats/prometheus", "/"}

// fetcher reads one source over HTTP, one read at a time.
type fetcher struct {
	source
	client  *http.Client
	timeout time.Duration
	found   string // the usual path that answered
	pages   dialect.Source
}

func newFetcher(s source, cfg Config) (*fetcher, error) {
	client, err := newClient(s, cfg)
	return &fetcher{source: s, client: client, timeout: cfg.Timeout, pages: dialect.Source{Name: s.caller, Target: s.labels}}, err
}

func (f *fetcher) read(ctx context.Context) *measure.Reading {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	if f.url.Path != "" {
		return f.result(f.get(ctx, f.url.Path))
	}
	if f.found != "" {
		if r, err := f.get(ctx, f.found); !wrongPage(err) {
			return f.result(r, err)
		}
	}
	return f.findPath(ctx)
}

func (f *fetcher) result(r *measure.Reading, err error) *measure.Reading {
	if err != nil {
		return failure(f.name + " " + explain(err))
	}
	return r
}

func (f *fetcher) findPath(ctx context.Context) *measure.Reading {
	var tried []string
	var firstProblem error // that says more than "not here"
	for _, path := range usualPaths {
		r, err := f.get(ctx, path)
		switch {
		case err == nil:
			f.found = path
			return r
		case wrongPage(err):
			tried = append(tried, path+" "+err.Error())
		case !is[statusError](err) && !errors.Is(err, text.ErrNoMetric):
			return f.result(nil, err)
		case firstProblem == nil:
			firstProblem = fmt.Errorf("at %s %w", path, err)
		}
	}
	if firstProblem != nil {
		return f.result(nil, firstProblem)
	}
	return failure(f.name + " has no metrics at the usual paths (" + strings.Join(tried, "; ") +
		"); check the port, or give the page's full URL")
}

func (f *fetcher) get(ctx context.Context, path string) (*measure.Reading, error) {
	page := *f.url
	page.Path = path
	var peer atomic.Pointer[string]
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(c httptrace.GotConnInfo) { peer.Store(new(c.Conn.RemoteAddr().String())) },
	})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "text/plain;version=0.0.4,*/*;q=0.1")
	req.Header.Set("User-Agent", "resiltop")
	resp, err := f.client.Do(req)
	if err != nil {
		if ctx.Err() != nil {
			return nil, timeoutError{limit: f.timeout}
		}
		return nil, err
	}
	defer resp.Body.Close()
	at := wallClock()
	if resp.StatusCode != http.StatusOK {
		return nil, statusError{resp.StatusCode, resp.Header.Get("Location")}
	}
	r, err := f.pages.ReadText(resp.Body, at)
	if err != nil {
		if ctx.Err() != nil {
			return nil, timeoutError{limit: f.timeout, answered: true}
		}
		return nil, err
	}
	page.User = nil
	r.URL = page.String()
	if f.address != "" {
		pinned := page
		pinned.Host = f.address
		r.URL = pinned.String()
	}
	for _, p := range r.Processes {
		// The identity is recorded, and may hold a secret from the query.
		id := sha256.Sum256([]byte(identify(p, page, peer.Load()) + p.Name))
		p.ID = hex.EncodeToString(id[:8])
	}
	r.URL = redactQuery(r.URL)
	return r, nil
}

// identify names the process behind a page, so that two names for it count once.
func identify(r *measure.Process, page url.URL, peer *string) string {
	// Two pages may pass on the same instance.
	if started, known := r.Started.Get(); known && r.Name != "" {
		return fmt.Sprint(started)
	}
	if peer == nil {
		return page.String()
	}
	if id := r.Fingerprint(); id != "" {
		return id
	}
	// Other names that share an address may be virtual hosts behind a proxy.
	host := page.Hostname()
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return *peer + page.RequestURI()
	}
	if started, known := r.Started.Get(); known {
		return fmt.Sprint(*peer, page.RequestURI(), started)
	}
	return page.String() + " " + *peer
}
