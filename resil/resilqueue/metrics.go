package resilqueue

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// An event is something that happens to a message.
type event string

const (
	eventQueued    event = "queued"
	eventRefused   event = "refused"
	eventDelivered event = "delivered"
	eventFailed    event = "failed"
	eventSetAside  event = "set_aside"
	eventDropped   event = "dropped"
)

type metrics struct {
	events *prometheus.CounterVec
	gauges []prometheus.GaugeFunc
}

func newMetrics(caller string, q *Queue) *metrics {
	labels := prometheus.Labels{"caller": caller, "dependency": q.guard.Name()}
	m := &metrics{events: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "resil_queue_events_total", Help: "What happened to messages in the durable queue.", ConstLabels: labels,
	}, []string{"event"})}
	for _, e := range []event{eventQueued, eventRefused, eventDelivered, eventFailed, eventSetAside, eventDropped} {
		m.events.WithLabelValues(string(e))
	}
	gauge := func(name, help string, read func(*backlog) float64) {
		m.gauges = append(m.gauges, prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 {
			q.mu.Lock()
			defer q.mu.Unlock()
			return read(&q.backlog)
		}))
	}
	gauge("resil_queue_waiting", "Messages waiting for delivery.",
		func(b *backlog) float64 { return float64(b.waiting) })
	gauge("resil_queue_set_aside", "Messages that cannot be delivered, kept for review.",
		func(b *backlog) float64 { return float64(len(b.aside)) })
	gauge("resil_queue_oldest_seconds", "Age of the oldest waiting message, or 0.",
		func(b *backlog) float64 { return b.oldest(time.Now()).Seconds() })
	gauge("resil_queue_fill_ratio", "How close the queue is to the nearer of its two limits, from 0 to 1.",
		func(b *backlog) float64 {
			return max(float64(b.messages)/float64(q.config.MaxMessages), float64(b.bytes)/float64(q.config.MaxBytes))
		})
	return m
}

func (m *metrics) count(e event) { m.events.WithLabelValues(string(e)).Inc() }

func (m *metrics) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, ch) }

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	m.events.Collect(ch)
	for _, gauge := range m.gauges {
		gauge.Collect(ch)
	}
}
