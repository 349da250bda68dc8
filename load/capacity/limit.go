package capacity

import (
	"fmt"
	"slices"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/report"
)

// Side is who gave way.
type Side string

// The sides.
const (
	Target  Side = "target"
	Loadgen Side = "loadgen"
)

// Limit is what gave way.
type Limit struct {
	Side Side    `json:"side"`
	Rate float64 `json:"rate"`
	// Reasons are the checks that failed, and then what explains them.
	Reasons []string `json:"reasons"`
}

// limitOf explains a failed step. The first step shows the target at ease.
func limitOf(step, first Step) *Limit {
	l := &Limit{Side: Target, Rate: step.Rate}
	for _, c := range step.Failures() {
		l.Reasons = append(l.Reasons, c.String())
	}
	if why := ownLimit(step, first); why != "" {
		l.Side, l.Reasons = Loadgen, append(l.Reasons, why)
	} else if server := step.Server; server != nil && len(server.Causes) > 0 {
		l.Reasons = append(l.Reasons, "likely cause: "+server.Causes[0].Message)
	} else if server != nil && len(server.Alerts) > 0 {
		l.Reasons = append(l.Reasons, fmt.Sprintf("first alert: %s: %s", server.Alerts[0].Edge, server.Alerts[0].Message))
	}
	return l
}

// ownLimit says how loadgen fell short, or nothing if the target did.
func ownLimit(step, first Step) string {
	targetKeptPace := step.ServiceTime.P50.IsKnown() && step.ServiceTime.P50.Or(0) < 2*first.ServiceTime.P50.Or(0)
	switch {
	case targetFailed(step):
		return ""
	case step.OwnLimit == load.FileLimit:
		return "loadgen ran out of file descriptors; raise ulimit -n"
	case step.OwnLimit == load.PortLimit:
		return "this machine ran out of local ports; keep connections alive"
	case step.NotSentCauses[load.FlowLimit] > 0 && targetKeptPace:
		return "loadgen had as many flows in progress as it may, while the target's service time held; raise --max-flows"
	case step.Strain() != "":
		return step.Strain() + "; give it more CPU"
	case step.Waited > step.Scheduled/100 && targetKeptPace && step.Errors[load.Timeout] <= step.NotSent:
		return "requests waited for a connection while the target's service time held; raise --connections"
	}
	return ""
}

// targetFailed reports a failure that no slowness of ours explains.
func targetFailed(step Step) bool {
	bad := step.BadAnswers + step.Errors[load.Reset] + step.Errors[load.Refused] + step.Errors[load.Protocol] + step.Errors[load.TLS] +
		step.Errors[load.RefusedStream] + step.Errors[load.StreamReset]
	return slices.ContainsFunc(step.Failures(), func(c report.Check) bool {
		return c.Subject == report.OnServer || c.Subject != report.OnLatency && bad > step.NotSent+step.Errors[load.Timeout]
	})
}
