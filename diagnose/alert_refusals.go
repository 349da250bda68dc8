package diagnose

import (
	"fmt"

	"github.com/resiltop/resiltop/scrape"
)

// noticeShare is the share of calls from which refusing them is an alert.
const noticeShare = 0.01

// refusalSign is the shape of the rules about what is turned away on purpose.
func refusalSign(count, share float64, message, action string) *sign {
	if share < noticeShare/2 {
		return nil
	}
	return &sign{severity: criticalIf(share >= 0.5), proven: share >= noticeShare && count >= 3, message: message, action: action}
}

func (e *edgeWatch) refusalSign(count scrape.Value, message, action string) *sign {
	if count.Or(0) == 0 {
		return nil
	}
	return refusalSign(count.Or(0), shareOfCalls(&e.window, count).Or(1), message+": "+callRate(&e.window, count), action)
}

func checkShed(e *edgeWatch) *sign {
	if late := e.window.Calls[scrape.RejectedDeadline]; late.Or(0) > e.window.Shed.Or(0) {
		return e.refusalSign(late, "calls are refused unsent, with too little time left",
			fmt.Sprintf("Find what uses up the time before %s makes this call, or lengthen the deadline upstream.", e.Caller))
	}
	return e.refusalSign(e.window.Shed, "low-priority calls are shed",
		"The pool is under pressure. Raise bulkhead.size if the dependency is healthy, or reduce the load.")
}

func checkRateLimit(e *edgeWatch) *sign {
	return e.refusalSign(e.window.Calls[scrape.RejectedRate], "the rate limit refuses calls",
		fmt.Sprintf("Find what calls more than planned, or raise rate_limit.rate if %s allows it.", e.target))
}

func checkFallback(e *edgeWatch) *sign {
	failed := e.window.FallbackFailures
	// A fallback that misses on the odd stray error is no incident.
	share := shareOfCalls(&e.window, failed).Or(0)
	if share < 0.025 {
		return nil
	}
	s := &sign{
		severity: criticalIf(share >= 0.5), proven: share >= 0.05 && failed.Or(0) >= 5,
		message: "fallbacks fail: " + callRate(&e.window, failed),
		action:  "Callers get errors in spite of the fallback. Check what it relies on: a cache may be empty or too old.",
	}
	if e.window.FallbackLoops.Or(0) > 0 {
		s.action = fmt.Sprintf("The fallback calls %s again. Give it an answer that does not need %[1]s.", e.target)
	}
	return s
}
