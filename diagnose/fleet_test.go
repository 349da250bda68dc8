package diagnose_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/resil/resilhttp"
	"github.com/resiltop/resiltop/scrape"
)

// simFleet is a set of services on a fake clock. They call each other through
// real guards, and are read by the real scraper.
type simFleet struct {
	t       *testing.T
	ctx     context.Context
	running sync.WaitGroup

	mu       sync.Mutex // for everything below, and for the services
	random   *rand.Rand
	services map[string]*simService
	hosts    map[string]*simInstance

	// limits are those of the services that start from now on.
	limits resil.Limits

	feed     scrape.Feed
	analyzer *diagnose.Analyzer
	reports  []*diagnose.Report
}

// simBehaviour is how a service answers.
type simBehaviour struct {
	median time.Duration
	spread float64 // sigma of the lognormal
	fails  float64
	// A share of requests, tail, takes tailTime longer.
	tail     float64
	tailTime time.Duration
	// deaf ignores that the caller has gone.
	deaf bool
	// workers, if set, has room for the requests that are worked on at once. The others wait for up to 2 s.
	workers chan struct{}
}

type simService struct {
	name string
	simBehaviour
	links     []simLink
	instances []*simInstance // none for an outside provider
}

type simLink struct {
	to       string
	policy   resil.Policy
	share    float64 // of requests that make this call; 0 means all
	fallback func(context.Context, error) (bool, error)
}

func popularItems(context.Context, error) (bool, error) { return false, nil }

type simInstance struct {
	metrics, admin http.Handler
	server         *resil.Server
	guards         map[string]*resil.Guard
	// An instance that is down refuses connections, and one that is frozen never answers.
	down, frozen bool
	// lag is added to each call that it makes, as by a bad network.
	lag time.Duration
	// extraWork is added to each request that it serves.
	extraWork time.Duration
}

func simulate(t *testing.T, seed uint64, run func(*simFleet)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(context.Background())
		f := &simFleet{
			t: t, ctx: ctx, random: rand.New(rand.NewPCG(seed, 1)),
			services: map[string]*simService{}, hosts: map[string]*simInstance{},
		}
		defer f.running.Wait()
		defer stop()
		defer f.closeFeed()
		run(f)
	})
}

func (f *simFleet) add(name string, instances int, b simBehaviour, links ...simLink) {
	f.services[name] = &simService{name: name, simBehaviour: b, links: links, instances: make([]*simInstance, instances)}
	for i := range instances {
		f.restart(name, i)
	}
}

func simHost(service string, i int) string { return fmt.Sprintf("%s-%d.test:80", service, i) }

func (f *simFleet) restart(name string, i int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s, registry := f.services[name], resil.NewRegistry(name, resil.WithLog(slog.New(slog.DiscardHandler)))
	in := &simInstance{metrics: registry.Handler(), guards: map[string]*resil.Guard{}}
	var err error
	if in.server, err = registry.Server(f.limits); err != nil {
		f.t.Fatal(err)
	}
	if in.admin, err = registry.AdminHandler(simToken, resil.AllowFaults(), resil.AdminLog(slog.New(slog.DiscardHandler))); err != nil {
		f.t.Fatal(err)
	}
	for _, link := range s.links {
		if in.guards[link.to], err = registry.Guard(link.to, link.policy); err != nil {
			f.t.Fatal(err)
		}
	}
	s.instances[i], f.hosts[simHost(name, i)] = in, in
}

func (f *simFleet) change(name string, change func(*simService)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f.services[name])
}

func (f *simFleet) tune(caller, dependency string, change func(*resil.Policy)) {
	for _, in := range f.services[caller].instances {
		policy := in.guards[dependency].Policy()
		change(&policy)
		if err := in.guards[dependency].SetPolicy(policy); err != nil {
			f.t.Fatal(err)
		}
	}
}

const simToken = "a token for the simulation"

// inject sets "name=value ..." for some seconds, on the first so many instances of the caller.
func (f *simFleet) inject(caller, dependency string, instances int, settings string, seconds float64) {
	change := resiladmin.Change{Dependency: dependency, Set: map[string]string{}, TTLSeconds: seconds}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		change.Set[name] = value
	}
	body, _ := json.Marshal(change)
	for _, in := range f.services[caller].instances[:instances] {
		request, answer := httptest.NewRequest(http.MethodPost, "/resil/guards", bytes.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+simToken)
		request.Header.Set("Content-Type", "application/json")
		if in.admin.ServeHTTP(answer, request); answer.Code != http.StatusOK {
			f.t.Fatalf("injecting %s: %s", settings, answer.Body)
		}
	}
}

// drive sends Poisson traffic until stop is called.
func (f *simFleet) drive(service string, rate float64) (stop func()) {
	ctx, stop := context.WithCancel(f.ctx)
	gaps := rand.New(rand.NewPCG(uint64(rate), uint64(f.draw()*1e9)))
	f.running.Go(func() {
		for simSleep(ctx, time.Duration(gaps.ExpFloat64()/rate*float64(time.Second))) == nil {
			f.running.Go(func() { _ = f.serve(f.ctx, service, 0) })
		}
	})
	return stop
}

func (f *simFleet) draw() float64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.random.Float64()
}

func simSleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// request crosses the network: the deadline and a hang-up do, and nothing else.
func (f *simFleet) request(ctx context.Context, service string, depth int) error {
	deadline, _ := ctx.Deadline()
	remote, hangUp := context.WithDeadline(f.ctx, deadline)
	defer hangUp()
	answer := make(chan error, 1)
	f.running.Go(func() { answer <- f.serve(remote, service, depth) })
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errServer = errors.New("500")

// serve passes a request through the real middleware of one of the service's instances.
func (f *simFleet) serve(ctx context.Context, name string, depth int) error {
	f.mu.Lock()
	s := f.services[name]
	job := simJob{links: s.links, deaf: s.deaf, workers: s.workers, depth: depth}
	job.work = time.Duration(float64(s.median) * math.Exp(s.spread*f.random.NormFloat64()))
	if f.random.Float64() < s.tail {
		job.work += s.tailTime
	}
	job.fails = f.random.Float64() < s.fails
	if len(s.instances) == 0 {
		f.mu.Unlock()
		return f.do(ctx, job)
	}
	in := s.instances[f.random.IntN(len(s.instances))]
	job.fails, job.lag, job.guards = job.fails || in.down, in.lag, in.guards
	job.work += in.extraWork
	frozen := in.frozen
	f.mu.Unlock()
	if frozen {
		<-ctx.Done()
		return ctx.Err()
	}

	answer := httptest.NewRecorder()
	resilhttp.Handler(in.server, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.do(r.Context(), job) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})).ServeHTTP(answer, new(http.Request).WithContext(ctx))
	if answer.Code == http.StatusOK {
		return nil
	}
	says := func(header string) bool { return answer.Header().Get(header) != "" }
	return &resil.RemoteError{Err: errServer, RetriesSpent: says("X-Retries-Spent"), DeadlineSpent: says("X-Deadline-Spent"), Overloaded: says("X-Overloaded")}
}

// simJob is what one request has to do.
type simJob struct {
	work, lag   time.Duration
	fails, deaf bool
	links       []simLink
	guards      map[string]*resil.Guard
	workers     chan struct{}
	depth       int
}

func (f *simFleet) do(ctx context.Context, job simJob) error {
	if job.deaf {
		ctx = f.ctx
	}
	if job.workers != nil {
		select {
		case job.workers <- struct{}{}:
			defer func() { <-job.workers }()
		case <-time.After(2 * time.Second):
			return errServer
		}
	}
	if err := simSleep(ctx, job.work); err != nil {
		return err
	}
	if job.fails {
		return errServer
	}
	const deepest = 6 // ends the calls round a cycle
	for _, link := range job.links {
		if job.depth < deepest && (link.share == 0 || f.draw() < link.share) {
			if err := f.call(ctx, job, link); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *simFleet) call(ctx context.Context, job simJob, link simLink) (err error) {
	guard := job.guards[link.to]
	request := func(ctx context.Context) (bool, error) {
		if job.lag > 0 && simSleep(ctx, job.lag) != nil {
			return false, ctx.Err()
		}
		return true, f.request(ctx, link.to, job.depth+1)
	}
	if link.fallback != nil {
		_, err = resil.DoOr(ctx, guard, request, link.fallback, resil.Idempotent())
	} else {
		_, err = resil.Do(ctx, guard, request, resil.Idempotent())
	}
	return err
}

// openStream starts a response that stays open until the simulation ends.
func (f *simFleet) openStream(caller, dependency string, opening time.Duration) {
	endless := simTransport(func(r *http.Request) (*http.Response, error) {
		time.Sleep(opening)
		body, sender := io.Pipe()
		f.running.Go(func() {
			for simSleep(f.ctx, 500*time.Millisecond) == nil {
				_, _ = sender.Write([]byte{'.'})
			}
			_ = sender.Close()
		})
		return &http.Response{StatusCode: http.StatusOK, Body: body, ContentLength: -1, Request: r}, nil
	})
	request := httptest.NewRequestWithContext(resilhttp.WithOptions(f.ctx, resil.Stream()), http.MethodGet, "http://stream.test/", nil)
	response, err := resilhttp.Transport(f.services[caller].instances[0].guards[dependency], endless).RoundTrip(request)
	if err != nil {
		f.t.Fatal(err)
	}
	// A stream that is idle, or that nobody reads, would be ended.
	f.running.Go(func() {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	})
}

type simTransport func(*http.Request) (*http.Response, error)

func (t simTransport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// RoundTrip serves the metrics pages.
func (f *simFleet) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	in := f.hosts[r.URL.Host]
	down, frozen := in.down, in.frozen
	f.mu.Unlock()
	if frozen {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	if down {
		return nil, syscall.ECONNREFUSED
	}
	r = r.Clone(r.Context())
	r.Header.Del("Accept-Encoding") // only to save time
	page := httptest.NewRecorder()
	in.metrics.ServeHTTP(page, r)
	return page.Result(), nil
}

func (f *simFleet) sources() scrape.Config {
	config := scrape.Config{Transport: f}
	for host := range f.hosts {
		config.Sources = append(config.Sources, "http://"+host+"/metrics")
	}
	return config
}

// watch runs resiltop, opening it on first use, and returns a report for each second.
func (f *simFleet) watch(seconds int) []*diagnose.Report {
	if f.feed == nil {
		var err error
		if f.feed, err = scrape.Open(f.sources()); err != nil {
			f.t.Fatal(err)
		}
		f.analyzer = diagnose.NewAnalyzer()
	}
	first := len(f.reports)
	for end := time.Now().Add(time.Duration(seconds) * time.Second); time.Now().Before(end); {
		snapshot, err := f.feed.Next(f.ctx)
		if err != nil {
			f.t.Fatal(err)
		}
		f.reports = append(f.reports, f.analyzer.Observe(snapshot))
	}
	return f.reports[first:]
}

// after returns the report of that many seconds from now.
func (f *simFleet) after(seconds int) *diagnose.Report {
	reports := f.watch(seconds)
	return reports[len(reports)-1]
}

// check is a new resiltop that looks for one window, as the command of that name does.
func (f *simFleet) check() *diagnose.Report {
	f.closeFeed()
	defer f.closeFeed()
	return f.after(5)
}

// glance is a check with a window of 2 s.
func (f *simFleet) glance() *diagnose.Report {
	config := f.sources()
	config.Window = 2 * time.Second
	return checkOnce(f.t, config)
}

func (f *simFleet) closeFeed() {
	if f.feed != nil {
		_ = f.feed.Close()
		f.feed = nil
	}
}
