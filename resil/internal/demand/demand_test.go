package demand

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// demandPool is a real pool in front of a Model, on a clock of its own.
type demandPool struct {
	Model
	size, rejected int
	now            time.Duration
	running        []runningCall
}

type runningCall struct {
	slot      Slot
	end, took time.Duration
}

func (p *demandPool) offer(gap, takes time.Duration) {
	p.now += gap
	p.running = slices.DeleteFunc(p.running, func(c runningCall) bool {
		if c.end <= p.now {
			p.Release(c.slot, c.end, c.took)
		}
		return c.end <= p.now
	})
	if len(p.running) >= p.size {
		p.rejected++
		p.TurnAway(p.now)
		return
	}
	p.running = append(p.running, runningCall{p.Admit(p.now), p.now + takes, takes})
}

// offerBursts sends bursts of 10 at 1,000 calls a second.
func (p *demandPool) offerBursts(calls int, mean time.Duration) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range calls {
		var gap time.Duration
		if i%10 == 0 {
			gap = time.Duration(r.ExpFloat64() * float64(10*time.Millisecond))
		}
		p.offer(gap, time.Duration(r.ExpFloat64()*float64(mean)))
	}
}

func (r Reading) past(size float64) int { return int(r.Count - r.Buckets()[size]) }

func TestDemandGivesTheRejectionsOfEveryPoolSize(t *testing.T) {
	const calls, mean = 10_000, 40 * time.Millisecond
	unlimited, tiny := demandPool{size: calls}, demandPool{size: 8}
	unlimited.offerBursts(calls, mean)
	tiny.offerBursts(calls, mean)
	exact, drawn := unlimited.Read(0), tiny.Read(0)
	for _, size := range []float64{2, 16, 48, 64, 96, exact.Peak} {
		pool := demandPool{size: int(size)}
		pool.offerBursts(calls, mean)
		if size == exact.Peak {
			if pool.rejected == 0 || pool.rejected > calls/1000 {
				t.Errorf("a pool of the peak, %v, rejects %d of %d", size, pool.rejected, calls)
			}
			continue
		}
		if got := exact.past(size); got != pool.rejected {
			t.Errorf("a pool of %v rejects %d, and demand says %d", size, pool.rejected, got)
		}
		if got := drawn.past(size); max(got-pool.rejected, pool.rejected-got) > calls/25 {
			t.Errorf("a pool of %v rejects %d, and demand behind a pool of 8 says %d", size, pool.rejected, got)
		}
	}
}

func TestDemandForgetsAnIncident(t *testing.T) {
	p := demandPool{size: 30}
	p.offerBursts(2000, 10*time.Millisecond)
	p.offerBursts(60_000, 3*time.Second)
	p.offerBursts(10_000, 10*time.Millisecond)
	before := p.Read(p.now)
	p.offerBursts(2000, 10*time.Millisecond)
	if before.past(1024) == 0 || p.Read(p.now).past(96) != before.past(96) {
		t.Errorf("%d calls went past slot 1,024 in the incident, and %d past slot 96 after it", before.past(1024), p.Read(p.now).past(96)-before.past(96))
	}
	p.Read(p.now + peakMemory)
	p.offerBursts(2000, 10*time.Millisecond)
	if peak := p.Read(p.now + peakMemory).Peak; peak > 96 {
		t.Errorf("a minute later the peak is %v", peak)
	}
}

func TestDemandIsBoundedAndAllocatesNothing(t *testing.T) {
	var d Model
	d.TurnAway(0)
	d.Release(d.Admit(time.Hour), 2*time.Hour, time.Hour)
	for range 3 * maxSlots {
		d.TurnAway(2 * time.Hour)
	}
	if r := d.Read(0); len(d.absent) > maxSlots || r.Count != 3*maxSlots+2 {
		t.Errorf("%d calls hold a slot, and %d were counted", len(d.absent), r.Count)
	}
	if allocations := testing.AllocsPerRun(1000, func() {
		d.TurnAway(4 * time.Hour)
		d.Release(d.Admit(4*time.Hour), 4*time.Hour, time.Millisecond)
	}); allocations != 0 {
		t.Errorf("a call allocates %v times", allocations)
	}
}
