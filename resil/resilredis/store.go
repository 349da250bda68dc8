// Package resilredis guards a Redis client, and keeps idempotency keys in Redis so
// that every instance of a service shares them.
package resilredis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resiltop/resiltop/resil/resilkey"
)

const prefix = "resil:key:"

// swap runs as one step on the server. It is safe for go-redis to send twice.
var swap = redis.NewScript(`
local held = redis.call('GET', KEYS[1])
if held and held ~= ARGV[1] then
	return held
end
if ARGV[2] == '' then
	redis.call('DEL', KEYS[1])
else
	redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
return false
`)

// New returns a store on the client, which stays the caller's to close. A
// request whose key was lost would run twice, so New refuses a client that moves
// keys between independent servers, and any server that evicts keys.
func New(ctx context.Context, client redis.UniversalClient) (resilkey.Store, error) {
	if err := checkClient(ctx, client); err != nil {
		return nil, fmt.Errorf("keeping idempotency keys in Redis: %w", err)
	}
	return store{client}, nil
}

type store struct{ client redis.UniversalClient }

func (s store) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) ([]byte, error) {
	held, err := swap.Run(ctx, s.client, []string{prefix + key}, old, next, max(ttl.Milliseconds(), 1)).Text()
	switch {
	case errors.Is(err, redis.Nil):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("writing an idempotency key to Redis: %w", err)
	}
	return []byte(held), nil
}
