package resilhttp

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// retireEvery keeps a server that is merely slow from getting a new connection for every call.
const retireEvery = time.Second

// silence moves calls off an HTTP/2 connection that has stopped answering, as
// after a lost NAT entry. net/http would use it until TCP gives up, minutes later.
//
// The next request is marked as the connection's last. Unlike closing it, that
// spares the other streams on it. Unlike pings, it works with any base, and with
// servers that hang up on clients that ping.
type silence struct {
	hosts sync.Map // to *host, for those that answer in HTTP/2
	count atomic.Int32
}

// mostHosts bounds the memory of a client that is given one host after another.
const mostHosts = 1024

type host struct {
	answers atomic.Uint64
	// silentAt is the count of answers, if none came before a request timed out.
	silentAt atomic.Uint64
	retired  atomic.Int64 // when, in Unix nanoseconds
}

// mark is how many answers a host had given when a request set out. It is
// empty for a host that is not known to speak HTTP/2.
type mark struct {
	host    *host
	answers uint64
}

func (s *silence) sending(req *http.Request) mark {
	if s.count.Load() == 0 || req.URL == nil {
		return mark{}
	}
	found, ok := s.hosts.Load(req.URL.Host)
	if !ok {
		return mark{}
	}
	h := found.(*host)
	m := mark{h, h.answers.Load()}
	if h.silentAt.Load() == m.answers {
		now, last := time.Now().UnixNano(), h.retired.Load()
		if time.Duration(now-last).Abs() >= retireEvery && h.retired.CompareAndSwap(last, now) {
			h.silentAt.Store(0)
			req.Close = true
		}
	}
	return m
}

func (s *silence) answered(m mark, req *http.Request, resp *http.Response) {
	switch {
	case m.host != nil:
		m.host.answers.Add(1)
	case resp.ProtoMajor == 2:
		if s.count.Add(1) > mostHosts {
			s.hosts.Clear()
			s.count.Store(1)
		}
		h := new(host)
		h.answers.Store(1)
		s.hosts.LoadOrStore(req.URL.Host, h)
	}
}

func (m mark) timedOut() {
	if m.host != nil && m.host.answers.Load() == m.answers {
		m.host.silentAt.Store(m.answers)
	}
}
