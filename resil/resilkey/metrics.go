package resilkey

import "github.com/prometheus/client_golang/prometheus"

// An outcome is what became of a request with a key.
type outcome string

const (
	outcomeRan              outcome = "ran"
	outcomeReplayed         outcome = "replayed"
	outcomeRunning          outcome = "running"
	outcomeMismatch         outcome = "mismatch"
	outcomeInvalid          outcome = "invalid"
	outcomeAnonymous        outcome = "anonymous"
	outcomeRequestTooLarge  outcome = "request_too_large"
	outcomeResponseTooLarge outcome = "response_too_large"
	outcomeBodyUnseen       outcome = "body_unseen"
	outcomeStoreDown        outcome = "store_down"
	outcomeStoreFull        outcome = "store_full"
	outcomeUnreadable       outcome = "unreadable"
)

var outcomes = []outcome{
	outcomeRan, outcomeReplayed, outcomeRunning, outcomeMismatch, outcomeInvalid, outcomeAnonymous,
	outcomeRequestTooLarge, outcomeResponseTooLarge, outcomeBodyUnseen, outcomeStoreDown, outcomeStoreFull, outcomeUnreadable,
}

type metrics struct {
	requests    *prometheus.CounterVec
	storeErrors prometheus.Counter
	claimsLost  prometheus.Counter
	unsaved     prometheus.GaugeFunc
}

func newMetrics(caller string, unsaved func() int) *metrics {
	opts := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"caller": caller}}
	}
	m := &metrics{
		requests: prometheus.NewCounterVec(opts("resil_idempotency_requests_total",
			"Requests with an idempotency key, by what became of them."), []string{"outcome"}),
		storeErrors: prometheus.NewCounter(opts("resil_idempotency_store_errors_total",
			"Operations on the store of idempotency keys that failed.")),
		claimsLost: prometheus.NewCounter(opts("resil_idempotency_claims_lost_total",
			"Requests whose key another request took while they ran. Each may have run twice.")),
		unsaved: prometheus.NewGaugeFunc(prometheus.GaugeOpts(opts("resil_idempotency_unsaved",
			"Responses that were sent and that the store has not taken yet.")), func() float64 { return float64(unsaved()) }),
	}
	for _, o := range outcomes {
		m.requests.WithLabelValues(string(o))
	}
	return m
}

func (m *metrics) count(o outcome) { m.requests.WithLabelValues(string(o)).Inc() }

func (m *metrics) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, ch) }

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	m.requests.Collect(ch)
	m.storeErrors.Collect(ch)
	m.claimsLost.Collect(ch)
	m.unsaved.Collect(ch)
}
