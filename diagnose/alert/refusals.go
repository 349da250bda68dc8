package alert

import (
	"fmt"

	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
)

// noticeShare is the share of calls from which refusing them is an alert.
const noticeShare = 0.01

// refusalCondition is the shape of the rules about what is turned away on purpose.
func refusalCondition(count, share float64, message, action string) *condition {
	if share < noticeShare/2 {
		return nil
	}
	return &condition{severity: criticalIf(share >= 0.5), raises: share >= noticeShare && count >= 3, implies: []string{OnFallback}, message: message, action: action}
}

func refusedCalls(e *cause.Edge, count scrape.Value, message, action string) *condition {
	if count.Or(0) == 0 {
		return nil
	}
	return refusalCondition(count.Or(0), measure.ShareOfCalls(&e.Window, count).Or(1), message+": "+measure.CallRate(&e.Window, count), action)
}

func checkShed(e *cause.Edge) *condition {
	if late := e.Window.Calls[scrape.RejectedDeadline]; late.Or(0) > e.Window.Shed.Or(0) {
		return refusedCalls(e, late, "calls are refused unsent, with too little time left",
			fmt.Sprintf("Find what uses up the time before %s makes this call, or lengthen the deadline upstream.", e.Caller))
	}
	return refusedCalls(e, e.Window.Shed, "low-priority calls are shed",
		"The pool is under pressure. Raise bulkhead.size if the dependency is healthy, or reduce the load.")
}

func checkRateLimit(e *cause.Edge) *condition {
	return refusedCalls(e, e.Window.Calls[scrape.RejectedRate], "the rate limit refuses calls",
		fmt.Sprintf("Find what calls more than planned, or raise %s if %s allows it.", e.Named("rate_limit.rate", "the limit"), e.Target))
}

// checkOnFallback sees what no failure shows: a 401 or a 429 is a healthy dependency's answer.
func checkOnFallback(e *cause.Edge) *condition {
	if e.OnFallback.IsZero() {
		return nil
	}
	return &condition{
		severity: criticalIf(e.FallbackShare().Or(0) >= 0.9), raises: true, since: e.OnFallback,
		message: cause.FallbackEvidence(e),
		action:  fmt.Sprintf("Users get degraded answers. Look at what %s answers: a 401 or a 429 opens no breaker.", e.Target),
	}
}

func checkFallback(e *cause.Edge) *condition {
	failed := e.Window.FallbackFailures
	// A fallback that misses on the odd stray error is no incident.
	share := measure.ShareOfCalls(&e.Window, failed).Or(0)
	if share < 0.025 {
		return nil
	}
	s := &condition{
		severity: criticalIf(share >= 0.5), raises: share >= 0.05 && failed.Or(0) >= 5,
		message: "fallbacks fail: " + measure.CallRate(&e.Window, failed),
		action:  "Callers get errors in spite of the fallback. Check what it relies on: a cache may be empty or too old.",
	}
	if e.Window.FallbackLoops.Or(0) > 0 {
		s.action = fmt.Sprintf("The fallback calls %s again. Give it an answer that does not need %[1]s.", e.Target)
	}
	return s
}
