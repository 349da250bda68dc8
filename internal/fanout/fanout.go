// Package fanout asks many sources at once.
package fanout

import "golang.org/x/sync/errgroup"

// atOnce bounds the connections that a large fleet takes.
const atOnce = 32

// Map calls ask for each item, several at once, and returns the answers in the items' order.
func Map[T, A any](items []T, ask func(T) A) []A {
	answers := make([]A, len(items))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error {
			answers[i] = ask(item)
			return nil
		})
	}
	_ = group.Wait() // Nothing returns an error.
	return answers
}
