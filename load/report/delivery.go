package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/scrape"
)

// obstacles say whose fault each is, and what to try.
var obstacles = map[load.Obstacle]string{
	load.ConnectTimeout:  "the server did not accept the connection, or finish the TLS handshake, in time",
	load.ConnectionLimit: "every connection was busy until they timed out (raise --connections, unless the server is stuck)",
	load.FileLimit:       "loadgen ran out of file descriptors, which is no fault of the server's (raise ulimit -n)",
	load.PortLimit:       "this machine ran out of local ports, which is no fault of the server's (keep connections alive, or add shards)",
	load.GeneratorLate:   "loadgen fell behind its own schedule (give it more CPU, or add shards)",
	load.FlowLimit:       "loadgen had as many flows in progress as it may (raise --max-flows, unless the server is stuck)",
	load.LateStart:       "loadgen started after the start time (give a later --start-at)",
}

func (s *Summary) measureDelivery() {
	r := s.run.Result
	length := max(min(r.Setup.Duration(), r.Elapsed-r.Setup.Warmup), 0)
	s.Seconds = length.Seconds()
	started := r.Started()
	if !r.Setup.ClosedLoop {
		s.AskedRate = scrape.Known(float64(started) / s.Seconds)
	}

	var causes []string
	for _, obstacle := range slices.Sorted(maps.Keys(r.NotSent)) {
		if obstacle != load.Interrupted {
			causes = append(causes, fmt.Sprintf("%s not sent: %s", count(r.NotSent[obstacle]), obstacles[obstacle]))
		}
	}
	// A request that is cut off may or may not have been written.
	written := r.ServiceTime.Count()
	unsent := r.Unsent() - r.NotSent[load.Interrupted]
	unconnected := max(completed(&r.Tally)-unsent-written, r.Errors[load.Refused])
	if unconnected > 0 {
		causes = append(causes, count(unconnected)+" could not connect")
	}

	// A backlog that is sent long after the end was not sent at the rate asked.
	sending := length
	if overrun := r.LastSent - r.Setup.Warmup - length; overrun > max(time.Second, length/20) {
		sending += overrun
		causes = append(causes, fmt.Sprintf("sending took %s instead of %s, because %s",
			show.Seconds(sending.Seconds()), show.Seconds(s.Seconds), s.slowSender()))
	}
	// A step that does not go out ends its flow, so no flow is taken off twice.
	delivered := started - unsent - unconnected
	if len(r.Flows) > 0 {
		written = delivered - r.NotSent[load.Interrupted]
	}
	s.DeliveredRate = scrape.Known(float64(written) / sending.Seconds())
	s.DeliveredShare = scrape.Known(float64(delivered) / float64(started) * (s.Seconds / sending.Seconds()))
	s.Undelivered = strings.Join(causes, "; ")
}

func (s *Summary) slowSender() string {
	if s.Strain() != "" {
		return obstacles[load.GeneratorLate]
	}
	return "requests waited for a connection (raise --connections, unless the server is overloaded)"
}

const (
	// noticeableLateness, in seconds, is more than a timer's ordinary error.
	noticeableLateness = 0.002
	fullCPU            = 0.93
)

// Strain says how the generator itself added to the latency or held back the
// rate. It is empty if it did neither.
func (s *Summary) Strain() string {
	if late := s.Lateness.P99.Or(0); late > noticeableLateness && late > s.Latency.P99.Or(0)/5 {
		return "loadgen itself ran " + show.Seconds(late) + " late at P99"
	}
	if used := s.CPUShare.Or(0); used > fullCPU && s.Seconds >= 1 {
		return "loadgen itself used " + show.Percent(min(used, 1)) + " of its CPU"
	}
	return ""
}

func (s *Summary) addNotes() {
	r := s.run.Result
	if r.Setup.ClosedLoop {
		s.Notes = append(s.Notes, "This is a closed loop: a slow answer holds back the next request, so the percentiles "+
			"understate what users would see. Use it for throughput, and a fixed --rate for latency.")
	}
	s.Notes = append(s.Notes, s.renewalNotes()...)
	if strain := s.Strain(); strain != "" {
		s.Notes = append(s.Notes, strain+", so the figures are partly its own and not the server's. Give it more CPU, or add shards.")
	}
	if r.Waited > 0 && r.OwnLimit == "" {
		s.Notes = append(s.Notes, fmt.Sprintf("%s found every connection busy. The wait is part of the latency, and not of the service time.",
			show.Count(int(r.Waited), "request")))
	}
	if r.ServerStreams > 0 {
		s.Notes = append(s.Notes, "The server allows only "+show.Count(r.ServerStreams, "stream")+" on a connection, so a higher --streams will not help.")
	}
	if r.OwnLimit != "" && r.NotSent[r.OwnLimit] == 0 {
		s.Notes = append(s.Notes, "Requests had to wait because "+obstacles[r.OwnLimit]+".")
	}
}
