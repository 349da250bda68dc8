package resilhttp

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// Hosts holds the settings of [PerHost].
type Hosts struct {
	// Name starts the name of each guard, as in "webhooks:example.com". It is required.
	Name string
	// Policy is that of each host's guard.
	Policy resil.Policy
	// Base sends the requests. If it is nil, the hosts share a pool of their own.
	Base http.RoundTripper
	// Max is how many hosts have a guard at a time; the default is 100.
	Max int
	// Idle is how long a guard stays after its last call; the default is 10 minutes.
	Idle time.Duration
}

// PerHost is [Transport] with a guard for each host, so that a bad one holds up no
// other. A guard joins the registry at its host's first request, and leaves when
// it has been idle, or to make room. While every guard is busy, further hosts share
// one named Name alone, which has no breaker.
func PerHost(reg *resil.Registry, h Hosts) (http.RoundTripper, error) {
	if h.Max < 0 || h.Idle < 0 {
		return nil, fmt.Errorf("guarding the hosts of %q: Max (%d) and Idle (%v) may not be negative", h.Name, h.Max, h.Idle)
	}
	if err := h.Policy.Validate(); err != nil {
		return nil, fmt.Errorf("guarding the hosts of %q: %w", h.Name, err)
	}
	shared := h.Policy
	shared.Breaker = resil.Breaker{}
	g, err := reg.Guard(h.Name, shared)
	if err != nil {
		return nil, err
	}
	if h.Base == nil {
		h.Base = newPool(g)
	}
	h.Max, h.Idle = cmp.Or(h.Max, 100), cmp.Or(h.Idle, 10*time.Minute)
	return &perHost{Hosts: h, registry: reg, others: newTransport(g, h.Base), guarded: map[string]*guardedHost{}}, nil
}

type perHost struct {
	Hosts
	registry *resil.Registry
	others   *transport

	mu      sync.Mutex
	guarded map[string]*guardedHost
}

type guardedHost struct {
	*transport
	requests int // that have not returned; the guard knows of open bodies
	used     time.Time
	expiry   *time.Timer
}

func (p *perHost) RoundTrip(req *http.Request) (*http.Response, error) {
	h := p.enter(hostOf(req))
	if h == nil {
		return p.others.RoundTrip(req)
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		h.requests, h.used = h.requests-1, time.Now()
	}()
	return h.RoundTrip(req)
}

func (p *perHost) CloseIdleConnections() { p.others.CloseIdleConnections() }

// hostOf gives one name to the ways of writing a host. It never has a password in it.
func hostOf(req *http.Request) string {
	if req.URL == nil {
		return ""
	}
	usualPort := ":80"
	if req.URL.Scheme == "https" {
		usualPort = ":443"
	}
	return strings.TrimSuffix(strings.ToLower(req.URL.Host), usualPort)
}

// enter returns the host's guard, or nil if it can have none.
func (p *perHost) enter(host string) *guardedHost {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.guarded[host]
	if h == nil {
		if host == "" || len(p.guarded) >= p.Max && !p.makeRoom() {
			return nil
		}
		policy := p.Policy
		policy.Target = host
		g, err := p.registry.Guard(p.Name+":"+host, policy)
		if err != nil {
			return nil // The host is too long for a name.
		}
		h = &guardedHost{transport: newTransport(g, p.Base)}
		h.expiry = time.AfterFunc(p.Idle, func() { p.expire(host, h) })
		p.guarded[host] = h
	}
	h.requests++
	return h
}

func (p *perHost) expire(host string, h *guardedHost) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch left := p.Idle - time.Since(h.used); {
	case p.guarded[host] != h:
	case left > 0:
		h.expiry.Reset(left)
	case !p.remove(host):
		h.expiry.Reset(p.Idle)
	}
}

// makeRoom removes the guard that has been idle longest. One whose breaker is
// open is still of use, so it stays.
func (p *perHost) makeRoom() bool {
	var idle []string
	for host, h := range p.guarded {
		if h.requests == 0 && h.guard.State() != resil.StateOpen {
			idle = append(idle, host)
		}
	}
	slices.SortFunc(idle, func(a, b string) int { return p.guarded[a].used.Compare(p.guarded[b].used) })
	return slices.ContainsFunc(idle, p.remove)
}

func (p *perHost) remove(host string) bool {
	h := p.guarded[host]
	if h.requests > 0 || !p.registry.RemoveIdle(h.guard) {
		return false
	}
	h.expiry.Stop()
	delete(p.guarded, host)
	return true
}
