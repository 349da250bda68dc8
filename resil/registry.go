package resil

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Registry holds the guards of one caller. It is a [prometheus.Collector].
type Registry struct {
	caller   string
	descs    []*prometheus.Desc // by family
	included *prometheus.Registry
	requests requestTally
	hooks    []Hook
	log      *slog.Logger // nil for the default one
	// faultsAllowed has the count of injected faults exported from the start.
	faultsAllowed atomic.Bool

	mu     sync.Mutex
	guards []*Guard
	byName map[string]*Guard
}

// RegistryOption changes a registry.
type RegistryOption func(*Registry)

// WithLog sends all that resil and its adapters log for a registry to log, instead of [slog.Default].
func WithLog(log *slog.Logger) RegistryOption { return func(r *Registry) { r.log = log } }

// NewRegistry returns an empty registry for the service named caller.
func NewRegistry(caller string, options ...RegistryOption) *Registry {
	r := &Registry{
		caller:   caller,
		descs:    describeFamilies(caller),
		included: prometheus.NewRegistry(),
		byName:   map[string]*Guard{},
	}
	for _, option := range options {
		option(r)
	}
	return r
}

// Caller returns the name that the registry was made with.
func (r *Registry) Caller() string { return r.caller }

// Log returns the registry's logger, with the caller's name on it. An adapter asks
// for it each time it logs, as a program may set the default one late.
func (r *Registry) Log() *slog.Logger { return cmp.Or(r.log, slog.Default()).With("caller", r.caller) }

// Guard adds the guard for one dependency. An invalid policy gives a [*PolicyError].
func (r *Registry) Guard(name string, p Policy) (*Guard, error) {
	if !validName(r.caller) {
		return nil, fmt.Errorf("adding guard %q: the registry's caller name %q must be %s", name, r.caller, nameRule)
	}
	if !validName(name) {
		return nil, fmt.Errorf("adding guard %q: its name must be %s", name, nameRule)
	}
	g, err := newGuard(name, p, r.hooks, func() *slog.Logger { return r.Log().With("dependency", name) })
	if err != nil {
		return nil, fmt.Errorf("adding guard %q: %w", name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] != nil {
		return nil, fmt.Errorf("adding guard %q: %s already has one of that name; share it, or pick another name", name, r.caller)
	}
	r.guards = append(r.guards, g)
	r.byName[name] = g
	return g, nil
}

// RemoveIdle takes a guard out of the registry and its metrics, and reports true,
// unless it has a call in flight or an operator's override. Its name is then free.
func (r *Registry) RemoveIdle(g *Guard) bool {
	g.lock()
	busy := g.bulkhead.inUse > 0 || len(g.overrides.list()) > 0
	g.unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if busy || r.byName[g.name] != g {
		return false
	}
	delete(r.byName, g.name)
	r.guards = slices.DeleteFunc(r.guards, func(other *Guard) bool { return other == g })
	return true
}

// lookup returns the guard of that name, or nil.
func (r *Registry) lookup(name string) *Guard {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byName[name]
}

// Guards returns the guards in the order that they were added.
func (r *Registry) Guards() []*Guard {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.guards)
}

// Include puts another collector's series on the registry's page. A pedantic
// Prometheus registry accepts only those included before it was given this one.
func (r *Registry) Include(c prometheus.Collector) error {
	if err := r.included.Register(c); err != nil {
		return fmt.Errorf("adding metrics to the registry of %s: %w", r.caller, err)
	}
	return nil
}

// Handler serves the metrics. A service that already has a metrics page
// registers the registry there instead.
func (r *Registry) Handler() http.Handler {
	page := prometheus.NewRegistry()
	if err := page.Register(r); err != nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, fmt.Sprintf("exporting the metrics of %q: %v", r.caller, err), http.StatusInternalServerError)
		})
	}
	return promhttp.HandlerFor(page, promhttp.HandlerOpts{})
}

// Describe implements [prometheus.Collector].
func (r *Registry) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range r.descs {
		descs <- desc
	}
	r.included.Describe(descs)
}

// Collect implements [prometheus.Collector].
func (r *Registry) Collect(metrics chan<- prometheus.Metric) {
	open := 0
	for _, g := range r.Guards() {
		if state := g.collect(page{r.descs, metrics, []string{g.name}}, r.faultsAllowed.Load()); state.Refusing() {
			open++
		}
	}
	own := page{descs: r.descs, metrics: metrics}
	own.add(breakersOpenFamily, float64(open))
	r.requests.collect(own)
	r.included.Collect(metrics)
}
