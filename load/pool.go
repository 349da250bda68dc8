package load

import (
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	// maxWaiting bounds the requests that wait for a connection, over all pools.
	maxWaiting = 1 << 18
	// limitPause is how long a connection holds back after this machine ran out
	// of ports or file descriptors.
	limitPause = 100 * time.Millisecond
	// Opening a connection costs as much as several requests. If every request
	// that found none opened one, a moment's delay would cause a storm of
	// connections, and that a longer delay. So the scheduler opens growthBatch at
	// a time, and in its pauses the answers that have come in are read.
	growthBatch = 8
)

// pool holds the connections to one origin, and the requests that wait for a
// stream on one. An HTTP/1.1 connection has one stream. The engine's lock guards
// the pool.
type pool struct {
	engine *engine
	origin *origin
	// spread is the fewest connections that reach all of the origin's addresses.
	spread int

	links []*link
	// grewAt is when the last connection was added.
	grewAt time.Duration
	// open links have a free stream. They take turns, so that each address gets its part.
	open    queue[*link]
	waiting queue[job]

	// limit is what last kept a connection from opening. It holds until limitEnds.
	limit     Obstacle
	limitEnds time.Duration
}

// link is a pool's place for one connection.
type link struct {
	pool   *pool
	sender wire.Sender
	busy   int
	isOpen bool // it is in the pool's queue
}

func (l *link) hasRoom() bool { return l.busy < l.sender.Streams() }

func (p *pool) admit(j *job, now time.Duration) {
	p.expire(now)
	l := p.nextOpen()
	if len(p.links) < p.spread || l == nil && p.engine.plan.ClosedLoop && p.canGrow(now) {
		if l != nil {
			p.offer(l)
		}
		l = p.grow(now)
	}
	if l != nil {
		l.busy++
		p.engine.launch(j, l)
		p.offer(l)
		return
	}
	if p.waiting.length >= maxWaiting/len(p.engine.pools) {
		p.giveUpOldest(now)
	}
	p.waiting.pushBack(*j)
	if p.canGrow(now) {
		p.engine.wantGrowth(now)
	}
}

func (p *pool) nextOpen() *link {
	for p.open.length > 0 {
		l := p.open.popFront()
		// The server may have lowered its limit since.
		if l.isOpen = false; l.hasRoom() {
			return l
		}
	}
	return nil
}

func (p *pool) offer(l *link) {
	if !l.isOpen && l.hasRoom() {
		l.isOpen = true
		p.open.pushBack(l)
	}
}

// fill gives a link's free streams to the requests that wait.
func (p *pool) fill(l *link, now time.Duration) {
	for p.waiting.length > 0 && l.hasRoom() {
		if j, found := p.take(now); found {
			l.busy++
			p.engine.launch(&j, l)
		}
	}
	p.offer(l)
}

func (p *pool) canGrow(now time.Duration) bool {
	return len(p.links) < p.engine.plan.Connections && now >= p.limitEnds
}

func (p *pool) wantsToGrow(now time.Duration) bool { return p.waiting.length > 0 && p.canGrow(now) }

func (p *pool) grow(now time.Duration) *link {
	l := &link{pool: p, sender: p.origin.newSender(&p.engine.Run)}
	p.links, p.grewAt = append(p.links, l), now
	return l
}

func (p *pool) growBatch(now time.Duration) {
	if now-p.grewAt < growthPause {
		return
	}
	for n := 0; n < growthBatch && p.wantsToGrow(now); n++ {
		p.fill(p.grow(now), now)
	}
}

// finish takes back the stream of a job that a sender is done with.
func (p *pool) finish(l *link, j *job, o *outcome, now time.Duration) {
	e := p.engine
	if o.Obstacle == ConnectTimeout && j.taken-j.due > e.plan.Timeout/2 {
		o.Obstacle = p.obstacle(now) // it was the wait that used up its time
	}
	switch {
	case o.hitOwnLimit() && now-j.due < e.plan.Timeout:
		p.holdBack(l, j, o)
		return
	case o.Obstacle == wire.NoStream:
		p.putBack(j, now)
	default:
		e.record(j, o)
	}
	l.busy--
	p.fill(l, now)
}

// putBack has a job that was not written wait again, unless another link has room.
func (p *pool) putBack(j *job, now time.Duration) {
	p.waiting.pushFront(*j)
	if l := p.nextOpen(); l != nil {
		p.fill(l, now)
	}
	if p.wantsToGrow(now) {
		p.engine.wantGrowth(now)
	}
}

// holdBack leaves a request to the connections that are already open. Its
// stream stays taken for a pause.
func (p *pool) holdBack(l *link, j *job, o *outcome) {
	e := p.engine
	p.limit, p.limitEnds = o.Obstacle, o.Ended+e.plan.Timeout+limitPause
	e.interval.OwnLimit = o.Obstacle
	p.putBack(j, o.Ended)
	e.Workers.Go(func() {
		time.Sleep(limitPause)
		e.mu.Lock()
		now := e.Now()
		l.busy--
		p.fill(l, now)
		e.unlock(now)
	})
}

// take returns the oldest waiting request. Once that has used half its time,
// it returns the newest instead: in a queue that never drains, every request
// would otherwise go out with no time left, and time out through no fault of
// the server's.
func (p *pool) take(now time.Duration) (j job, found bool) {
	p.expire(now)
	switch {
	case p.waiting.length == 0:
		return job{}, false
	case now-p.waiting.at(0).due > p.engine.plan.Timeout/2:
		return p.afterWait(p.waiting.popBack(), now), true
	}
	return p.afterWait(p.waiting.popFront(), now), true
}

// afterWait puts a wait down to the generator for as long as it could have
// opened another connection.
func (p *pool) afterWait(j job, now time.Duration) job {
	j.taken = now
	if p.canGrow(now) {
		j.released = now
		return j
	}
	j.released = max(j.released, p.grewAt)
	if !j.warmup && now >= p.limitEnds {
		p.engine.interval.Waited++
		if n := p.links[0].sender.Streams(); p.origin.http2 != nil && n < p.engine.plan.streams() {
			p.engine.interval.ServerStreams = n
		}
	}
	return j
}

// expire gives up the requests that have no time left. Once even the newest is
// down to a tenth, none has enough to give the server a fair chance.
func (p *pool) expire(now time.Duration) {
	timeout := p.engine.plan.Timeout
	for p.waiting.length > 0 {
		oldest, newest := p.waiting.at(0), p.waiting.at(p.waiting.length-1)
		if now-oldest.due < timeout && now-newest.due < timeout-timeout/10 && p.engine.Alive.Err() == nil {
			return
		}
		p.giveUpOldest(now)
	}
}

func (p *pool) giveUpOldest(now time.Duration) {
	j := p.afterWait(p.waiting.popFront(), now)
	p.engine.record(&j, notSent(p.obstacle(now), now))
}

// obstacle is what keeps requests waiting.
func (p *pool) obstacle(now time.Duration) Obstacle {
	switch {
	case p.engine.Alive.Err() != nil:
		return Interrupted
	case now < p.limitEnds:
		return p.limit
	case p.canGrow(now):
		return GeneratorLate
	}
	return ConnectionLimit
}

func (p *pool) close() {
	for _, l := range p.links {
		l.sender.Close()
	}
}
