package resil

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"
)

// LastGood is a fallback that answers with the latest result for the same key.
// It is not a cache: every call goes to the dependency first.
//
// Values are shared between callers, who must not change them. The key must
// hold everything that a result depends on, such as the user.
type LastGood[K comparable, V any] struct {
	g      *Guard
	size   int
	maxAge time.Duration

	mu     sync.Mutex
	byKey  map[K]*list.Element
	recent list.List // of *goodResult, the latest stored first
}

type goodResult[K comparable, V any] struct {
	key   K
	value V
	asked time.Time // when its call began, which is as old as the value can be
	gone  bool      // the dependency's answer was a refusal
}

// NewLastGood keeps the results of up to size keys, and serves none older than maxAge.
func NewLastGood[K comparable, V any](g *Guard, size int, maxAge time.Duration) (*LastGood[K, V], error) {
	if size < 1 || maxAge <= 0 {
		return nil, fmt.Errorf("keeping the last good results of %s: the size (%d) and the greatest age (%v) must both be above 0", g.name, size, maxAge)
	}
	return &LastGood[K, V]{g: g, size: size, maxAge: maxAge, byKey: map[K]*list.Element{}}, nil
}

// Do is [DoOr] with the key's last good result as the fallback, which answers
// only while the dependency is failing: after a failure or a timeout, when the
// breaker is open or the bulkhead full, and when the degrade switch is on. A
// refusal such as "no such product" withdraws the result.
func (l *LastGood[K, V]) Do(ctx context.Context, key K, fn func(context.Context) (V, error), options ...CallOption) (V, error) {
	asked := time.Now()
	value, v := run(ctx, l.g, fn, mergeOptions(options))
	err := v.err
	switch v.outcome {
	case success:
		l.remember(&goodResult[K, V]{key: key, value: value, asked: asked})
	case ignored:
		if throttled := v.retry || v.spent; !throttled {
			l.remember(&goodResult[K, V]{key: key, asked: asked, gone: true})
		}
	case failure, timedOut, rejectedOpen, rejectedFull, degraded:
		if err != nil {
			value, err = fallBack(ctx, l.g, func(_ context.Context, cause error) (V, error) { return l.recall(key, cause) }, err)
		}
	}
	tellRequest(ctx, &v, err)
	return value, err
}

func (l *LastGood[K, V]) remember(r *goodResult[K, V]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := l.byKey[r.key]; {
	case e != nil:
		// A slow call must not undo what a later one found.
		if !r.asked.Before(e.Value.(*goodResult[K, V]).asked) {
			e.Value = r
		}
		l.recent.MoveToFront(e)
	case !r.gone: // Lookups of keys that do not exist must not push out those that do.
		l.byKey[r.key] = l.recent.PushFront(r)
	}
	if l.recent.Len() > l.size {
		delete(l.byKey, l.recent.Remove(l.recent.Back()).(*goodResult[K, V]).key)
	}
}

// recall returns the key's result, or else cause.
func (l *LastGood[K, V]) recall(key K, cause error) (value V, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.byKey[key]
	if e == nil {
		return value, cause
	}
	r := e.Value.(*goodResult[K, V])
	if r.gone || time.Since(r.asked) > l.maxAge {
		return value, cause
	}
	return r.value, nil
}
