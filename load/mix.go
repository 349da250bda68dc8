package load

import (
	"cmp"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/google/uuid"
)

// job is one scheduled request. Times run from the start of the run.
type job struct {
	request *compiled
	due     time.Duration
	// released is when the generator got round to it, and taken when a
	// connection did.
	released, taken time.Duration
	sequence        int64
	row             int
	id              uuid.UUID
	// warmup leaves it out of the totals.
	warmup bool
	// These are nil outside a flow, and without a login.
	flow    *flow
	session *session
}

// mix decides which request comes next, and with which values.
type mix struct {
	requests []*compiled
	// sums are the running sums of the weights; nil sends the requests in turn.
	sums []float64
	// thinking draws the pauses. If random drew them, the mix would depend on the server's pace.
	random, thinking *rand.Rand
	accounts         []*account // one, or one for each of the rows
	shard            Shard
	rows             int64 // that fall to this shard

	jobs, sequences, rowsUsed int64
}

func newMix(p *Plan, requests []*compiled) *mix {
	m := &mix{
		requests: requests,
		random:   rand.New(rand.NewPCG(p.Seed, mixStream+uint64(p.Shard.Index))),
		thinking: rand.New(rand.NewPCG(p.Seed, thinkStream+uint64(p.Shard.Index))),
		shard:    p.Shard,
	}
	m.sequences, m.rowsUsed = int64(p.Skip), int64(p.Skip)
	if p.Data != nil {
		m.rows = p.Shard.share(int64(len(p.Data.Rows)))
	}
	if !p.InOrder {
		var sum float64
		for _, r := range p.Requests {
			sum += cmp.Or(r.Weight, 1)
			m.sums = append(m.sums, sum)
		}
	}
	return m
}

func (m *mix) next(due, now time.Duration) job {
	j := job{request: m.pick(), due: due, released: now}
	if j.request.takes&sequenceValue != 0 {
		j.sequence = 1 + m.shard.nth(m.sequences)
		m.sequences++
	}
	if j.request.takes&dataValue != 0 {
		j.row = int(m.shard.nth(m.rowsUsed % m.rows))
		m.rowsUsed++
	}
	if j.request.uses&uuidValue != 0 {
		j.id = newUUID()
	}
	if len(m.accounts) > 0 {
		j.session = m.accounts[j.row/m.shard.Count%len(m.accounts)].session.Load()
	}
	m.jobs++
	return j
}

func (m *mix) draw(p Pause) time.Duration {
	if p.Most == p.Least {
		return p.Least
	}
	return p.Least + time.Duration(m.thinking.Int64N(int64(p.Most-p.Least)))
}

func (m *mix) pick() *compiled {
	switch {
	case len(m.requests) == 1:
		return m.requests[0]
	case m.sums == nil:
		return m.requests[m.shard.nth(m.jobs)%int64(len(m.requests))]
	}
	return m.requests[sort.SearchFloat64s(m.sums, m.random.Float64()*m.sums[len(m.sums)-1])]
}
