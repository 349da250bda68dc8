// Package health says whether calls go worse than usual, and since when. One
// [Detector] serves an edge, a service or an instance.
//
// Each step of calls adds evidence to a few running sums, or takes some away
// (a CUSUM). A sum that reaches its threshold is a verdict, which stands until
// the sum is back at zero. So thin traffic and modest faults are found in time,
// a verdict holds while no calls come, and the sum's start is the onset.
package health

import "github.com/resiltop/resiltop/scrape"

// Counts is what happened to some calls in a stretch of time.
type Counts struct {
	Seconds float64
	// Offered calls arrived. Refused are those that a guard did not send.
	Offered, Refused float64
	// Ended calls took Spent seconds together.
	Ended, Spent float64
	// Overdue is the seconds of calls in flight past their usual, which a detector adds.
	Overdue float64
	// Tried counts the attempts that ended, and Failed those that count against
	// the dependency. TimedOut ran out of time, whoever had set it.
	Tried, Failed, TimedOut float64
	// Declined calls were answered with a refusal, such as a 401.
	Declined float64
	// Lost calls gave their caller an error, after any retry or fallback.
	Lost float64
}

// Plus adds the counts of another stretch.
func (c Counts) Plus(d Counts) Counts {
	return Counts{
		c.Seconds + d.Seconds, c.Offered + d.Offered, c.Refused + d.Refused, c.Ended + d.Ended, c.Spent + d.Spent, c.Overdue + d.Overdue,
		c.Tried + d.Tried, c.Failed + d.Failed, c.TimedOut + d.TimedOut, c.Declined + d.Declined, c.Lost + d.Lost,
	}
}

func (c Counts) scaled(f float64) Counts {
	return Counts{
		c.Seconds * f, c.Offered * f, c.Refused * f, c.Ended * f, c.Spent * f, c.Overdue * f,
		c.Tried * f, c.Failed * f, c.TimedOut * f, c.Declined * f, c.Lost * f,
	}
}

// Mean is the seconds that a call took.
func (c Counts) Mean() float64 { return ratio(c.Spent, max(c.Ended, 1)) }

// Wait is the mean, with the time of overdue calls spread over those that ended.
func (c Counts) Wait() float64 { return (c.Spent + c.Overdue) / max(c.Ended, 1) }

// Idle reports a stretch in which no call was seen to go well or badly.
func (c Counts) Idle() bool { return c.Tried+c.Ended+c.Overdue == 0 }

// Rate is the calls offered in a second.
func (c Counts) Rate() float64 { return ratio(c.Offered, c.Seconds) }

// FailedShare is of the attempts.
func (c Counts) FailedShare() float64 { return min(ratio(c.Failed, c.Tried), 1) }

func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}

// Sample is one stretch of calls, with those that it left unfinished.
type Sample struct {
	Counts
	// Times holds the calls that ended. It may have no buckets.
	Times scrape.Histogram
	// Waiting counts the calls in flight, and Oldest is the age of the oldest.
	Waiting float64
	Oldest  scrape.Value
}
