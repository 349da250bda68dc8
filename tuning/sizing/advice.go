package sizing

import (
	"fmt"
	"math"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
)

const (
	// A pool is oversized from this many times the suggested size, if that is
	// also this many slots too many.
	oversizedRatio, oversizedSlots = 4, 20
	// A timeout is loose from this many times the P99.9, if it is also over
	// looseTimeoutSeconds. It is tight under tightTimeoutRatio times the P99.
	looseTimeoutRatio, looseTimeoutSeconds = 10, 2
	tightTimeoutRatio                      = 1.3
	// advisedTimeoutRatio, times the P99.9, is the timeout that is advised.
	advisedTimeoutRatio = 3
)

// settingsCheck is an instance's settings beside its healthy traffic.
type settingsCheck struct {
	sizing  *Sizes
	healthy stretch
	policy  resil.Policy
	pool    scrape.Bulkhead
}

// adviceRules each give a message, or "" when the setting fits.
var adviceRules = []struct {
	setting string
	check   func(settingsCheck) string
}{
	{"bulkhead.size", settingsCheck.poolTooSmall},
	{"bulkhead.size", settingsCheck.poolTooLarge},
	{"bulkhead.queue", settingsCheck.queueTooLong},
	{"timeout", settingsCheck.timeoutTooLoose},
	{"timeout", settingsCheck.timeoutTooTight},
}

func advise(sizing *Sizes, healthy stretch, in *scrape.Instance) []Advice {
	f := settingsCheck{sizing: sizing, healthy: healthy}
	if in.Policy != nil {
		f.policy = *in.Policy
	}
	if in.Bulkhead != nil {
		f.pool = *in.Bulkhead
	}
	var advice []Advice
	for _, rule := range adviceRules {
		if message := rule.check(f); message != "" {
			advice = append(advice, Advice{rule.setting, message})
		}
	}
	return advice
}

func (f settingsCheck) poolTooSmall() string {
	size, limited := f.pool.Size.Get()
	minimum := f.sizing.Minimum.Or(0)
	// A queue, or traffic steadier than chance, lets a smaller pool do. But a
	// thread pool that is busier than its core keeps its queue full, and rejects nothing.
	overCore := f.pool.MaxSize.IsKnown() && size <= f.sizing.from.traffic(0).Load()
	if !limited || size >= minimum || !overCore && f.healthy.rejected <= DefaultRejections*f.healthy.offered {
		return ""
	}
	raise := f.setting()
	if most, threads := f.pool.MaxSize.Get(); threads && most < f.sizing.ToSet() {
		raise += " and maxThreadPoolSize"
	}
	return fmt.Sprintf("A pool of %s is under the %s that this traffic needs. Raise %s to %s.",
		show.Number(size), show.Number(minimum), raise, show.Number(f.sizing.ToSet()))
}

func (f settingsCheck) poolTooLarge() string {
	size := f.pool.Size.Or(0)
	suggested, known := f.sizing.Suggested.Get()
	if !known || f.sizing.Rough || size < oversizedRatio*suggested || size < suggested+oversizedSlots {
		return ""
	}
	return fmt.Sprintf("A pool of %s lets that many calls pile up on a slow dependency, and this traffic needs %s. If this is its busiest, lower %s to %s.",
		show.Number(size), show.Number(f.sizing.Minimum.Or(0)), f.setting(), show.Number(suggested))
}

// setting names the pool's size, in a sentence about the pool.
func (f settingsCheck) setting() string {
	if f.pool.MaxSize.IsKnown() {
		return "coreThreadPoolSize"
	}
	return "it"
}

func (f settingsCheck) queueTooLong() string {
	pool, mean := f.policy.Bulkhead, f.healthy.mean()
	if pool.Queue == 0 || pool.Size == 0 {
		return ""
	}
	patience := f.policy.Deadline.Seconds() - mean
	limit := "the deadline of " + show.Seconds(f.policy.Deadline.Seconds())
	if wait := pool.Wait.Seconds(); wait > 0 && (f.policy.Deadline == 0 || wait < patience) {
		patience, limit = wait, "the wait of "+show.Seconds(wait)
	}
	drainRate := float64(pool.Size) / mean
	usable := math.Ceil(max(0, patience) * drainRate)
	// Slots come free by chance, so a little more than the average is of use.
	if float64(pool.Queue) <= usable+2*math.Sqrt(usable) {
		return ""
	}
	return fmt.Sprintf("The last of %s queued calls would wait about %s (%s slots, mean %s), more than %s allows, and then be rejected. Shorten the queue to %s.",
		show.Number(float64(pool.Queue)), show.Seconds(float64(pool.Queue)/drainRate), show.Number(float64(pool.Size)), show.Seconds(mean), limit, show.Number(usable))
}

// Slot time is never less than an attempt's, so it errs toward a longer timeout.
func (f settingsCheck) timeoutTooLoose() string {
	timeout := f.policy.Timeout.Seconds()
	tail, known := f.healthy.slotTime.Quantile(0.999).Get()
	if !known || f.sizing.Rough || f.healthy.ended < 1000 || timeout <= max(looseTimeoutSeconds, looseTimeoutRatio*tail) {
		return ""
	}
	return fmt.Sprintf("The timeout of %s is far over the %s in which 99.9%% of calls end, so a stall holds each slot that long. Try %s.",
		show.Seconds(timeout), show.Seconds(tail), show.Seconds(advisedTimeout(tail)))
}

func (f settingsCheck) timeoutTooTight() string {
	timeout, p99 := f.policy.Timeout.Seconds(), f.sizing.P99Seconds.Or(0)
	// With retries, or with streams, slot time is not that of one attempt.
	if timeout == 0 || timeout >= tightTimeoutRatio*p99 || f.healthy.longest > 1.5*timeout || f.healthy.retries > 0.005*f.healthy.ended {
		return ""
	}
	return fmt.Sprintf("The timeout of %s is close to the P99 of %s, so a slight slowdown would fail calls. Try %s.",
		show.Seconds(timeout), show.Seconds(p99), show.Seconds(advisedTimeout(p99)))
}

// advisedTimeout rounds up to a tenth of a second, so that advice stays put.
func advisedTimeout(tail float64) float64 { return math.Ceil(advisedTimeoutRatio*tail*10) / 10 }

// adviseOnTimeouts is for a dependency that has never been seen well, where
// nothing tells a slow one from a tight timeout.
func adviseOnTimeouts(t trouble, in *scrape.Instance) []Advice {
	if t.timeouts == 0 || t.timeouts > 0.5 || in.Policy == nil {
		return nil
	}
	return []Advice{{"timeout", fmt.Sprintf("The timeout of %s cuts off %s of calls. If the dependency is at its usual speed, the timeout is too tight.",
		show.Seconds(in.Policy.Timeout.Seconds()), show.Percent(t.timeouts))}}
}
