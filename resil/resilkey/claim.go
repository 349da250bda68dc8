package resilkey

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	storeTimeout  = time.Second
	retryInterval = 500 * time.Millisecond
	// maxUnsaved bounds memory when a store takes claims but not responses.
	maxUnsaved = 256
	// maxWithdrawing bounds the work that a dead store causes. The claims that
	// land late are the first of an outage: later ones find no connection.
	maxWithdrawing = 1024
)

var errLost = errors.New("the claim on an idempotency key ran out and another request took the key, so it may have run twice")

// A claim is one request's right to run a key.
type claim struct {
	key     string
	request fingerprint
	// marker is the record stored while the handler runs. It is unique, and
	// every later write names it, so a late holder cannot overwrite a newer one.
	marker []byte
	// replaced is the given-up record that the claim was written over, if any.
	replaced []byte
	// unanswered: a write got no answer, so it may yet reach the store.
	unanswered bool
	// final is the record with the response, once there is one. claims.mu guards it.
	final []byte
}

func newClaim(key string, request fingerprint) *claim {
	marker := record{fingerprint: request, Holder: rand.Text()}
	return &claim{key: key, request: request, marker: marker.encode()}
}

// claims takes, keeps and settles the claims of one process in the store.
type claims struct {
	config  Config
	metrics *metrics
	log     func(message string, err error)

	closing  chan struct{}
	retrying sync.WaitGroup

	mu sync.Mutex
	// held has the records that this process is answerable for: running, or
	// finished and not yet saved. It still knows them if the store forgets.
	held    map[string]*claim
	unsaved int
	// withdrawing has the markers that are given up, until the store knows it.
	withdrawing map[string]bool
	closed      bool
}

func newClaims(config Config, m *metrics, log func(string, error)) *claims {
	return &claims{
		config: config, metrics: m, log: log,
		closing: make(chan struct{}), held: map[string]*claim{}, withdrawing: map[string]bool{},
	}
}

// acquire takes the key, or returns the record of the request that has it.
func (s *claims) acquire(ctx context.Context, c *claim) (other []byte, err error) {
	if other := s.heldHere(c.key); other != nil {
		return other, nil
	}
	if n := s.countUnsaved(); n >= maxUnsaved {
		return nil, fmt.Errorf("%w: %d responses are waiting to be saved", errFull, n)
	}
	other, err = s.swap(ctx, c, c.marker, c.marker, s.config.Lease)
	// The second round is for a marker that is withdrawn in the meantime.
	for round := 0; round < 2 && other != nil && s.givenUp(other); round++ {
		c.replaced = other
		other, err = s.swap(ctx, c, other, c.marker, s.config.Lease)
	}
	switch {
	case c.unanswered:
		s.withdrawLater(c)
	case other == nil && err == nil:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held[c.key] = c
	}
	return other, err
}

func (s *claims) heldHere(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c := s.held[key]; {
	case c == nil:
		return nil
	case c.final != nil:
		return c.final
	default:
		return c.marker
	}
}

// givenUp reports whether a stored record is a claim under which nothing runs.
func (s *claims) givenUp(stored []byte) bool {
	r, err := decodeRecord(stored)
	if err != nil || r.Response != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return r.Withdrawn || s.withdrawing[string(stored)]
}

func (s *claims) forget(c *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[c.key] == c {
		delete(s.held, c.key)
	}
}

// swap replaces old, and returns the record of any other request that has the
// key. The caller's leaving does not interrupt it.
func (s *claims) swap(ctx context.Context, c *claim, old, next []byte, ttl time.Duration) (other []byte, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	other, err = s.config.Store.Swap(ctx, c.key, old, next, ttl)
	if err != nil && !errors.Is(err, errFull) {
		c.unanswered = true
		s.metrics.storeErrors.Inc()
		s.log("the store of idempotency keys failed", err)
	}
	if err != nil || bytes.Equal(other, next) { // An earlier try went through, and only its answer was lost.
		return nil, err
	}
	return other, nil
}

// renew keeps a claim alive until ctx ends, so that a slow holder is not taken
// for a crashed one. It returns errLost if another request has the key.
func (s *claims) renew(ctx context.Context, c *claim) error {
	ticker := time.NewTicker(s.config.Lease / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if other, _ := s.swapOwn(ctx, c, c.marker, s.config.Lease); other != nil {
			return errLost
		}
	}
}

// swapOwn replaces the claim's marker, or a given-up record that has come to
// stand in its place.
func (s *claims) swapOwn(ctx context.Context, c *claim, next []byte, ttl time.Duration) (other []byte, err error) {
	other, err = s.swap(ctx, c, c.marker, next, ttl)
	if other != nil && s.givenUp(other) {
		return s.swap(ctx, c, other, next, ttl)
	}
	return other, err
}

// release frees the key of a claim that was held.
func (s *claims) release(ctx context.Context, c *claim) {
	defer s.forget(c)
	if !c.unanswered && c.replaced == nil {
		if _, err := s.swap(ctx, c, c.marker, nil, 0); err == nil {
			return
		}
	} else if s.withdraw(ctx, c) {
		return
	}
	s.withdrawLater(c)
}

// withdraw frees a key to which a write may still be on its way. To delete the
// key would let that write in, so it leaves a record that the write does not expect.
func (s *claims) withdraw(ctx context.Context, c *claim) (settled bool) {
	withdrawn := record{fingerprint: c.request, Holder: rand.Text(), Withdrawn: true}
	_, err := s.swapOwn(ctx, c, withdrawn.encode(), s.config.Lease)
	return err == nil
}

func (s *claims) withdrawLater(c *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.withdrawing) >= maxWithdrawing {
		return // The lease frees it.
	}
	s.withdrawing[string(c.marker)] = true
	s.keepTrying(c, s.withdraw, func() { delete(s.withdrawing, string(c.marker)) })
}

// finish stores the response. If the store fails, it goes on trying in the
// background, and this process replays the response in the meantime.
func (s *claims) finish(ctx context.Context, c *claim, answer *response) {
	final := record{fingerprint: c.request, Response: answer}.encode()
	s.mu.Lock()
	c.final = final
	s.mu.Unlock()
	if s.save(ctx, c) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved++
	s.keepTrying(c, s.save, func() { s.unsaved-- })
}

func (s *claims) save(ctx context.Context, c *claim) (settled bool) {
	other, err := s.swapOwn(ctx, c, c.final, s.config.Keep)
	if err != nil {
		return false
	}
	if other != nil {
		s.metrics.claimsLost.Inc()
		s.log("a response was not stored", errLost)
	}
	s.forget(c)
	return true
}

// keepTrying repeats a write in the background until it is settled or no longer
// matters, and then calls done. The lock must be held, and is held for done.
func (s *claims) keepTrying(c *claim, write func(context.Context, *claim) (settled bool), done func()) {
	if s.closed {
		return
	}
	expires := time.Now().Add(s.config.Keep)
	s.retrying.Go(func() {
		for lastTry := false; !lastTry; {
			select {
			case <-time.After(retryInterval):
			case <-s.closing:
				lastTry = true
			}
			if write(context.Background(), c) || time.Now().After(expires) {
				s.forget(c)
				s.mu.Lock()
				defer s.mu.Unlock()
				done()
				return
			}
		}
	})
}

func (s *claims) countUnsaved() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unsaved
}

// close gives every write that is being repeated a last try.
func (s *claims) close() (unsaved int) {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.closing)
	}
	s.mu.Unlock()
	s.retrying.Wait()
	return s.countUnsaved()
}
