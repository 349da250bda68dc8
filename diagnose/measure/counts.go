package measure

import (
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape"
)

// offered counts calls as they arrive, or else as they end.
func offered(c *scrape.Counts) scrape.Value {
	if c.Arrivals.IsKnown() || !c.Calls[scrape.Success].IsKnown() {
		return c.Arrivals
	}
	return c.Ended()
}

func rejected(c *scrape.Counts) scrape.Value {
	return c.Ended(scrape.RejectedOpen, scrape.RejectedFull, scrape.RejectedRate, scrape.RejectedDeadline)
}

func admitted(c *scrape.Counts) float64 {
	return max(0, offered(c).Or(0)-rejected(c).Or(0)-c.Calls[scrape.Degraded].Or(0))
}

// failedCalls counts the calls that gave their caller an error, before any fallback.
func failedCalls(c *scrape.Counts) scrape.Value {
	return c.Ended(scrape.Failure, scrape.Timeout).Plus(rejected(c))
}

// unserved adds the calls that the degrade switch kept from the dependency.
func unserved(c *scrape.Counts) float64 {
	return failedCalls(c).Plus(c.Calls[scrape.Degraded]).Or(0)
}

// failedAttempts falls back on calls where a source does not count attempts.
func failedAttempts(c *scrape.Counts) (failed, of float64) {
	if n, ok := c.FailedAttempts.Get(); ok {
		return n, max(n, c.FirstAttempts.Plus(c.Retries).Plus(c.Hedges).Or(admitted(c)))
	}
	if !offered(c).IsKnown() {
		return 0, 0
	}
	failed = c.Ended(scrape.Failure, scrape.Timeout).Or(0)
	return failed, max(failed, admitted(c))
}

// outOfTime counts the calls that timed out, or that failed without counting
// against the dependency because an inherited deadline was too near.
func outOfTime(c *scrape.Counts) float64 {
	failed, _ := failedAttempts(c)
	return max(c.Calls[scrape.Timeout].Or(0), c.Ended(scrape.Failure, scrape.Timeout).Or(0)-failed)
}

// ShareOfCalls counts the calls in flight as well: in a stall, the only ones
// that end are the rejections.
func ShareOfCalls(c *scrape.Counts, count scrape.Value) scrape.Value {
	return atMostAll(count.Over(offered(c)))
}

// atMostAll caps a share whose two counts were taken at different moments of a call.
func atMostAll(share scrape.Value) scrape.Value {
	if share.Or(0) > 1 {
		return scrape.Known(1)
	}
	return share
}

// CallRate writes a count as "40/s or 8% of calls".
func CallRate(c *scrape.Counts, count scrape.Value) string {
	text := show.Rate(c.Rate(count).Or(0))
	if share, ok := ShareOfCalls(c, count).Get(); ok {
		text += " or " + show.Percent(share) + " of calls"
	}
	return text
}
