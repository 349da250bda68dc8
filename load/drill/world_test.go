package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/report"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

const (
	ms    = time.Millisecond
	token = "the-token-of-the-tests"
)

// world is a system of services with real guards, metrics and admin endpoints,
// joined by function calls so that it runs on a fake clock.
type world struct {
	// services[0] takes the users' requests.
	services   []*service
	mix        []entry
	rate       float64
	timeout    time.Duration
	thresholds []string
	plan       Plan
	seed       uint64

	hosts   map[string]http.Handler
	crowded map[string]*instance
	over    chan struct{}
	running sync.WaitGroup
	mu      sync.Mutex
	random  *rand.Rand
	sent    atomic.Pointer[log]
}

// entry is a part of the mix. Two with one name are one URL that does two things.
type entry struct {
	name, route string
	weight      float64
}

type service struct {
	name      string
	instances int
	// workers are each instance's. A request waits for one for up to wait, or without that for ever.
	workers int
	wait    time.Duration
	work    time.Duration
	errors  float64
	// deaf goes on with a request after its caller has left.
	deaf     bool
	noFaults bool
	// crowded makes the metrics and the admin endpoint wait for a worker too.
	crowded  bool
	policies map[string]resil.Policy
	// routes lists each route's calls, in turn.
	routes map[string][]call

	up   []*instance
	next atomic.Uint64
	// starved adds a second to its work.
	starved atomic.Bool
}

type call struct {
	to, route string
	fallback  bool
}

type instance struct {
	registry *resil.Registry
	incoming *resil.Server
	guards   map[string]*resil.Guard
	busy     chan struct{}
}

func (w *world) service(name string) *service {
	for _, s := range w.services {
		if s.name == name {
			return s
		}
	}
	panic("no service " + name)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w *world) draw(f func(*rand.Rand) float64) float64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return f(w.random)
}

// start runs the services and their users until the test ends.
func (w *world) start(t *testing.T) {
	w.hosts, w.over, w.random = map[string]http.Handler{}, make(chan struct{}), rand.New(rand.NewPCG(w.seed, 2))
	w.timeout, w.crowded = cmp.Or(w.timeout, load.DefaultTimeout), map[string]*instance{}
	for _, s := range w.services {
		for i := range max(s.instances, 1) {
			in := &instance{registry: resil.NewRegistry(s.name, resil.WithLog(slog.New(slog.DiscardHandler))), guards: map[string]*resil.Guard{}, busy: make(chan struct{}, cmp.Or(s.workers, 100_000))}
			in.incoming = must(in.registry.Server(resil.Limits{Timeout: time.Hour}))
			for name, policy := range s.policies {
				in.guards[name] = must(in.registry.Guard(name, policy))
			}
			if s.up = append(s.up, in); len(s.policies) == 0 {
				continue
			}
			options := []resil.AdminOption{resil.AdminLog(slog.New(slog.DiscardHandler)), resil.AllowFaults()}
			if s.noFaults {
				options = options[:1]
			}
			mux := http.NewServeMux()
			mux.Handle("/metrics", in.registry.Handler())
			mux.Handle("/resil/", must(in.registry.AdminHandler(token, options...)))
			host := fmt.Sprintf("%s-%d.test:9100", s.name, i)
			if w.hosts[host] = mux; s.crowded {
				w.crowded[host] = in
			}
		}
	}
	w.running.Go(w.send)
	t.Cleanup(func() {
		close(w.over)
		w.running.Wait()
	})
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if in := w.crowded[r.URL.Host]; in != nil && len(in.busy) == cap(in.busy) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	answer := httptest.NewRecorder()
	w.mu.Lock()
	host := w.hosts[r.URL.Host]
	w.mu.Unlock()
	r = r.Clone(r.Context())
	r.Header.Del("Accept-Encoding") // compressing would take most of the tests' time
	host.ServeHTTP(answer, r)
	return answer.Result(), nil
}

func (w *world) replace(host string, with http.Handler) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hosts[host] = with
}

func (w *world) send() {
	var total float64
	for _, e := range w.mix {
		total += e.weight
	}
	for w.sleep(context.Background(), timecalc.FromSeconds(w.draw((*rand.Rand).ExpFloat64)/w.rate)) == nil {
		pick, e := total*w.draw((*rand.Rand).Float64), entry{}
		for _, e = range w.mix {
			if pick -= e.weight; pick < 0 {
				break
			}
		}
		l := w.sent.Load()
		if l == nil {
			continue
		}
		p := load.Progress{Name: e.name, Due: l.now()}
		l.request(p)
		w.running.Go(func() {
			// A user hangs up, and sends no deadline.
			ctx, hangUp := context.WithCancel(context.Background())
			defer hangUp()
			defer time.AfterFunc(w.timeout, hangUp).Stop()
			p.Failed = w.ask(ctx, w.services[0], e.route) != nil
			p.Ended, p.Latency, p.Status = true, l.now()-p.Due, 200
			if p.Failed {
				p.Status = 503
			}
			if p.Failed && p.Latency > 200*ms {
				p.Status = 504
			}
			l.request(p)
		})
	}
}

var errDown = errors.New("out of order")

func (w *world) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-w.over:
		return errDown
	}
}

// ask is the network: the caller may leave while the service goes on.
func (w *world) ask(ctx context.Context, s *service, route string) error {
	answer, theirs := make(chan error, 1), ctx
	if s.deaf {
		theirs = context.Background()
	}
	w.running.Go(func() { answer <- w.serve(theirs, s, route) })
	select {
	case err := <-answer:
		if ctx.Err() == nil && err != nil {
			return errDown // as a 503, which is not the error of a guard further down
		}
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *world) serve(ctx context.Context, s *service, route string) (err error) {
	in := s.up[s.next.Add(1)%uint64(len(s.up))]
	request, refusal := in.incoming.Admit(ctx, resil.Arrival{})
	if refusal != nil {
		return errDown
	}
	defer func() { request.End(err != nil) }()
	select {
	case in.busy <- struct{}{}:
		defer func() { <-in.busy }()
	case <-time.After(cmp.Or(s.wait, time.Hour)):
		return errDown
	case <-ctx.Done():
		return errDown
	case <-w.over:
		return errDown
	}
	work := s.work.Seconds() * math.Exp(0.4*w.draw((*rand.Rand).NormFloat64)-0.08)
	if s.starved.Load() {
		work++
	}
	if w.sleep(ctx, timecalc.FromSeconds(work)) != nil || w.draw((*rand.Rand).Float64) < s.errors {
		return errDown
	}
	for _, c := range s.routes[route] {
		attempt := func(ctx context.Context) (bool, error) { return true, w.ask(ctx, w.service(c.to), c.route) }
		if c.fallback {
			_, err = resil.DoOr(ctx, in.guards[c.to], attempt, resil.Default(false), resil.Idempotent())
		} else {
			_, err = resil.Do(ctx, in.guards[c.to], attempt, resil.Idempotent())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *world) client() *tuning.Client {
	return must(tuning.NewClient(tuning.ClientConfig{Token: token, AllowHTTP: true, Transport: w}))
}

// drill does what Runner.Run does, with the world's users in place of the engine.
func (w *world) drill(ctx context.Context) (*Result, error) {
	s := &session{Runner: &Runner{Plan: w.plan, Rate: w.rate, Client: w.client()}, users: users{timeout: w.timeout}}
	for _, text := range w.thresholds {
		s.Options.Thresholds = append(s.Options.Thresholds, must(report.ParseThreshold(text)))
	}
	for _, e := range w.mix {
		if len(s.names) == 0 || s.names[len(s.names)-1] != e.name {
			s.names, s.think = append(s.names, e.name), append(s.think, 0)
		}
	}
	config := scrape.Config{Transport: w, Interval: s.Interval()}
	for host := range w.hosts {
		config.Sources = append(config.Sources, host)
	}
	feed := must(scrape.Open(config))
	s.Options.Watcher = must(report.Watch(ctx, feed))
	s.access = askAccess(ctx, s.Client, s.Options.Watcher.Sources)
	s.log.begin(time.Now(), s.users)
	w.sent.Store(&s.log)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer feed.Close()
	reader.Go(func() {
		analyzer := diagnose.NewAnalyzer()
		for {
			snapshot, err := feed.Next(context.Background())
			if err != nil {
				return
			}
			s.log.read(snapshot, analyzer.Observe(snapshot))
		}
	})
	err := s.run(ctx)
	return s.result, err
}

// follow makes a change on every instance of its caller.
func (w *world) follow(t *testing.T, a Advice) {
	for i := range w.service(a.Caller).up {
		if _, err := w.client().Apply(t.Context(), fmt.Sprintf("%s-%d.test:9100", a.Caller, i), resiladmin.Change{Dependency: a.Dependency, Set: a.Set}); err != nil {
			t.Errorf("%s: %v", a.Command, err)
		}
	}
}
