package resilkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// A Store keeps claims and responses. [NewMemory] serves one process, and
// package resilredis serves several.
type Store interface {
	// Swap is an atomic compare-and-swap. If key is absent or holds old, it
	// stores next for ttl, or deletes key if next is nil, and returns nil.
	// Otherwise it changes nothing and returns what key holds. A store must
	// never drop a key before its ttl.
	Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (other []byte, err error)
}

// Config holds the settings of the middleware. Store and User are required.
type Config struct {
	Store Store
	// User names the authenticated user or account behind a request. Each user
	// has keys of their own. It must not change between attempts, as a token
	// might. A keyed request for which it returns "" is refused with 403.
	User func(*http.Request) string

	// Keep is how long a response is replayed. The default is 24 hours.
	Keep time.Duration
	// Lease is how long a crashed process's claim blocks its key. A live
	// process renews its claims. The default is 30 seconds.
	Lease time.Duration
	// Timeout limits the handler's context, in place of the caller's deadline
	// and cancellation. The default is the Limits.Timeout of the server that
	// admitted the request, or 30 seconds without one.
	Timeout time.Duration
	// MaxRequest is the largest request body, in bytes. The default is 1 MiB.
	MaxRequest int64
	// MaxResponse is the largest response body that can be replayed, in bytes.
	// The default is 1 MiB.
	MaxResponse int64
}

func (c Config) withDefaults() Config {
	c.Keep = cmp.Or(c.Keep, 24*time.Hour)
	c.Lease = cmp.Or(c.Lease, 30*time.Second)
	c.MaxRequest = cmp.Or(c.MaxRequest, 1<<20)
	c.MaxResponse = cmp.Or(c.MaxResponse, 1<<20)
	return c
}

// timeoutFor keeps a client from lifting the server's limit by sending a key.
func (c Config) timeoutFor(r *http.Request) time.Duration {
	var servers time.Duration
	if request := resil.RequestOf(r.Context()); request != nil {
		servers = request.Timeout()
	}
	return cmp.Or(c.Timeout, servers, 30*time.Second)
}

func (c Config) validate() error {
	switch {
	case c.Store == nil:
		return errors.New("no Store: use resilredis.New, or resilkey.NewMemory if only one process serves these requests")
	case c.User == nil:
		return errors.New("no User: give a function that names who sent a request, so that nobody receives another user's response")
	case c.Lease < time.Second:
		return fmt.Errorf("a Lease of %v is too short to be renewed in time: use 1s or more", c.Lease)
	case c.Keep < time.Second:
		return fmt.Errorf("a Keep of %v is over before a retry arrives: use 1s or more", c.Keep)
	case c.Timeout < 0 || c.MaxRequest < 0 || c.MaxResponse < 0:
		return errors.New("a negative Timeout, MaxRequest or MaxResponse: use 0 for the default")
	}
	return nil
}
