package resil

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Every family, so that each registry can describe them under its caller's name.
var (
	callsFamily          = perGuard("calls_total", "Calls by how they ended, before any fallback.", "outcome")
	recentErrorsFamily   = perGuard("recent_errors", "How many of the last 32 calls ended this way, however long ago.", "outcome")
	arrivalsFamily       = perGuard("arrivals_total", "Calls, counted as they arrive.")
	attemptsFamily       = perGuard("attempts_total", "Attempts, counted as they start.", "kind")
	failuresFamily       = perGuard("attempt_failures_total", "Attempts that counted against the dependency, timeouts included.")
	timeoutsFamily       = perGuard("timeouts_total", "Time limits that ran out.", "phase")
	retriesRefusedFamily = perGuard("retries_refused_total", "Failures that got no retry although attempts were left.", "reason")
	hedgesSkippedFamily  = perGuard("hedges_skipped_total", "Hedges that were due but not sent.")
	fallbacksFamily      = perGuard("fallbacks_total", "Fallbacks by how they ended.", "outcome")
	fallbackLoopsFamily  = perGuard("fallback_loops_total", "Refused calls from a fallback to its own dependency.")
	overrunsFamily       = perGuard("overruns_total", "Attempts whose function returned over 100 ms after its timeout.")
	injectedFamily       = perGuard("faults_injected_total", "Attempts that an injected fault delayed, hung or failed.")
	faultEndedFamily     = perGuard("fault_ended_seconds", "Time since an injected fault ended.")
	inheritedFamily      = perGuard("inherited_deadlines_total", "Calls that came with a deadline from their caller.")
	slotTimeFamily       = perGuard("call_duration_seconds", "Slot time of admitted calls, retries and backoff included.")
	attemptTimeFamily    = perGuard("attempt_duration_seconds", "Duration of attempts that were not cancelled.")

	inFlightFamily          = perGuard("in_flight", "Slots in use.")
	busyFamily              = perGuard("busy_seconds_total", "Slot-seconds up to this moment, calls in flight included.")
	oldestFamily            = perGuard("oldest_call_seconds", "Age of the oldest call in flight, or 0.")
	demandFamily            = perGuard("demand_slots", "The lowest free slot that each call or hedge found, as if the pool had no limit. Those past n are what a pool of n would reject.")
	demandPeakFamily        = perGuard("demand_peak_slots", "The highest slot taken in the last minute or two, as if the pool had no limit.")
	sizeFamily              = perGuard("bulkhead_size", "Slots in the bulkhead.")
	limitFamily             = perGuard("bulkhead_limit", "The limit of an adaptive bulkhead, which is its size while the dependency is not overloaded.")
	limitedFamily           = perGuard("bulkhead_limited_total", "Calls that an adaptive bulkhead refused while its limit was under its size.")
	queuedFamily            = perGuard("bulkhead_queued", "Calls waiting for a slot.")
	waitsFamily             = perGuard("bulkhead_waits_total", "Calls that queued for a slot.")
	shedFamily              = perGuard("shed_total", "Calls that the bulkhead refused in favour of a higher priority.")
	partitionFamily         = perGuard("partition_in_flight", "Slots in use by a partition.", "partition")
	partitionRejectedFamily = perGuard("partition_rejected_total", "A partition's calls that the bulkhead refused.", "partition")

	stateFamily        = perGuard("breaker_state", "1 for the state that the breaker is in.", "state")
	transitionsFamily  = perGuard("breaker_transitions_total", "Changes of the breaker's state.", "to")
	stateSecondsFamily = perGuard("breaker_state_seconds", "Time in the current state.")
	notClosedFamily    = perGuard("breaker_not_closed_seconds", "Time since the breaker last passed normal traffic, or 0 while it does.")
	breakersOpenFamily = perCaller("breakers_open", "Breakers that are not passing normal traffic.")

	startTimeFamily = perGuard("start_time_seconds", "When the guard was made, in Unix time.")
	uptimeFamily    = perGuard("uptime_seconds", "Age of the guard by the service's own clock.")
	policyFamily    = perGuard("policy_info", "The settings in force.", "settings")
	overrideFamily  = perGuard("override_seconds_left", "Time until an override is reverted; +Inf if never.", "setting", "configured")

	requestsFamily         = perCaller("requests_total", "Requests to this service, counted as they arrive.")
	requestErrorsFamily    = perCaller("request_errors_total", "Requests whose handler ended in a server error.")
	clientErrorsFamily     = perCaller("request_client_errors_total", "Requests that their handler answered with a 4xx or the like.")
	requestsRefusedFamily  = perCaller("requests_refused_total", "Requests refused before their handler ran.", "reason")
	requestsInFlightFamily = perCaller("requests_in_flight", "Requests whose handler is running.")
	requestsLimitFamily    = perCaller("requests_limit", "How many requests may run at once.")
	requestsCeilingFamily  = perCaller("requests_ceiling", "The most that the limit on requests can be.")
	requestTimeFamily      = perCaller("request_duration_seconds", "Time in the handler, of requests that are not streams.")
	abandonedFamily        = perCaller("requests_abandoned_total", "Requests that kept running after their caller had gone.")
	abandonedSecondsFamily = perCaller("abandoned_seconds_total", "Time spent on requests after their caller had gone.")
)

// family is a metric name. Its value is its place in families.
type family int

type familySpec struct {
	name, help string
	labels     []string
	kind       prometheus.ValueType
}

// families is fixed once the package is initialised.
var families []familySpec

func perCaller(name, help string, labels ...string) family {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	families = append(families, familySpec{"resil_" + name, help, labels, kind})
	return family(len(families) - 1)
}

func perGuard(name, help string, labels ...string) family {
	return perCaller(name, help, append([]string{"dependency"}, labels...)...)
}

// describeFamilies makes the caller a constant label, which lets the
// registries of several callers share one Prometheus registry.
func describeFamilies(caller string) []*prometheus.Desc {
	descs := make([]*prometheus.Desc, len(families))
	for i, f := range families {
		descs[i] = prometheus.NewDesc(f.name, f.help, f.labels, prometheus.Labels{"caller": caller})
	}
	return descs
}

// page takes the series of one guard, or of one caller, during a scrape.
type page struct {
	descs   []*prometheus.Desc
	metrics chan<- prometheus.Metric
	labels  []string
}

func (p page) add(f family, value float64, labels ...string) {
	m, err := prometheus.NewConstMetric(p.descs[f], families[f].kind, value, slices.Concat(p.labels, labels)...)
	p.send(f, m, err)
}

// addEach adds one series for each value of the family's own label.
func addEach[Label ~string](p page, f family, labels []Label, counts []uint64) {
	for i, count := range counts {
		p.add(f, float64(count), string(labels[i]))
	}
}

func (p page) addHistogram(f family, count uint64, sum float64, upTo map[float64]uint64) {
	m, err := prometheus.NewConstHistogram(p.descs[f], count, sum, upTo, p.labels...)
	p.send(f, m, err)
}

func (p page) send(f family, m prometheus.Metric, err error) {
	if err != nil {
		m = prometheus.NewInvalidMetric(p.descs[f], err)
	}
	p.metrics <- m
}
