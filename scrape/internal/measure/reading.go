package measure

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Limits on one page, and on what a recording may say of one.
const (
	MaxEdges     = 10_000 // of one process
	MaxBuckets   = 1000
	MaxNameBytes = 512
)

// Reading is one page, or the failure to get it. A recording stores readings,
// so the JSON names of the types in this package are part of its format.
type Reading struct {
	At        time.Time
	Problem   string     `json:",omitzero"`
	URL       string     `json:",omitzero"`
	Saved     bool       `json:",omitzero"`
	Notes     []string   `json:",omitzero"`
	Processes []*Process `json:",omitzero"`
	// Down names the instances that a federating Prometheus cannot scrape.
	Down []string `json:",omitzero"`
}

// Note tells the user, once, of something about the source.
func (r *Reading) Note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

// Process is what a page says of one instance.
type Process struct {
	// Name tells it from the others on the page. It is empty for an only one.
	Name string `json:",omitzero"`
	// ID is the same for two only when they are one process.
	ID string `json:",omitzero"`
	// Address is where it is scraped, if the page says so.
	Address string `json:",omitzero"`
	// At is the time of its samples, where that is not the time of the page.
	At time.Time `json:",omitzero"`
	// Unchanged means that the page repeats its last samples, and holds no more of it.
	Unchanged bool `json:",omitzero"`
	// Seconds is the time that its steps cover. It is 0 when it has none.
	Seconds float64 `json:",omitzero"`
	// Fell means that its counters went down, as in a restart.
	Fell bool `json:",omitzero"`
	// Started and Uptime are in seconds.
	Started   Value      `json:",omitzero"`
	Uptime    Value      `json:",omitzero"`
	Edges     []Edge     `json:",omitzero"`
	Servers   []Server   `json:",omitzero"`
	Databases []Database `json:",omitzero"`
}

// HasCounters reports whether the process has counters, and not only gauges.
func (p *Process) HasCounters() bool {
	return len(p.Servers) > 0 || slices.ContainsFunc(p.Edges, func(e Edge) bool { return e.Total.Arrivals.IsKnown() })
}

// Fingerprint identifies a process by the start of its first guard, if that is
// exported to better than a millisecond.
func (p *Process) Fingerprint() string {
	var first *Edge
	started := math.Inf(1)
	for i := range p.Edges {
		if at, known := p.Edges[i].Started.Get(); known && at < started {
			first, started = &p.Edges[i], at
		}
	}
	if first == nil || started == math.Round(started*1000)/1000 {
		return ""
	}
	return fmt.Sprint(first.Caller.Service, " ", first.Dependency, " ", started)
}

// Name is a service or a host, as one system calls it.
type Name struct {
	Service   string `json:",omitzero"`
	Namespace string `json:",omitzero"`
}

// Vantage is where requests were counted. A lower one is nearer to the service's own code.
type Vantage int

// The vantages.
const (
	InProcess Vantage = iota
	InSidecar
	// Elsewhere is a third party, which sees many instances at once.
	Elsewhere
	NumVantages
)

// Origin says who counted, so that one call that several systems report counts once.
type Origin struct {
	System  string  `json:",omitzero"`
	Vantage Vantage `json:",omitzero"`
	// Rank is 0 for guards, which have limits of their own. For request
	// telemetry, a lower one is preferred.
	Rank int `json:",omitzero"`
	// Protocol is the one kind of request that the system sees, or "" for all.
	Protocol string `json:",omitzero"`
}

// EdgeKey tells apart the edges of one process.
type EdgeKey struct {
	Origin
	Caller Name `json:",omitzero"`
	// Dependency is what was called, as the page has it.
	Dependency string `json:",omitzero"`
	Namespace  string `json:",omitzero"`
	// AtCallee marks the callee's view of the calls.
	AtCallee bool `json:",omitzero"`
}

// Edge is a caller's calls to one dependency, as one system in one process shows them.
type Edge struct {
	EdgeKey
	// Target is the service that the dependency stands for, where the page says so.
	Target Name `json:",omitzero"`
	// Workload is another name that the callee may have for itself.
	Workload Name `json:",omitzero"`
	// Outside means that the caller is no service.
	Outside bool `json:",omitzero"`
	// Coarse marks a sidecar's Envoy cluster. The mesh's request metrics are preferred for its calls.
	Coarse bool `json:",omitzero"`
	// Covers counts the instances in a sum that Prometheus made.
	Covers int  `json:",omitzero"`
	Panic  bool `json:",omitzero"`
	State
	Settings  string     `json:",omitzero"`
	Overrides []Override `json:",omitzero"`
	// Total counts since the process started, and Step since its last reading.
	Total    Counts   `json:",omitzero"`
	Step     Counts   `json:",omitzero"`
	ByMember []Member `json:",omitzero"`
}

// Member is one instance of a dependency, as a caller sees it.
type Member struct {
	Name  string
	Out   bool   `json:",omitzero"`
	Total Served `json:",omitzero"`
	Step  Served `json:",omitzero"`
}

// ServerKey tells apart the servers of one process.
type ServerKey struct {
	Origin
	Name Name `json:",omitzero"`
}

// Server is a service's incoming side, as one system in one process shows it.
type Server struct {
	ServerKey
	// Serves lists the gRPC services that it answers for.
	Serves   []string `json:",omitzero"`
	InFlight Value    `json:",omitzero"`
	// Limit is how many requests it admits at once now, and Ceiling the most that it ever does.
	Limit, Ceiling Value  `json:",omitzero"`
	Total          Served `json:",omitzero"`
	Step           Served `json:",omitzero"`
	// Routes holds the totals of each route, where it names them.
	Routes map[string]Route `json:",omitzero"`
}

// Route is the requests for one route or method of a server, and the time that they took together.
type Route struct{ Requests, Seconds float64 }

// Plus adds other requests.
func (r Route) Plus(other Route) Route {
	return Route{r.Requests + other.Requests, r.Seconds + other.Seconds}
}
