// Package lease changes a guard on several instances for a while, and puts it back.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/fanout"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tuning"
)

// Lease is a change that is in force. Its TTL ends it if the process dies first.
type Lease struct {
	client  *tuning.Client
	sources []string
	change  resiladmin.Change
}

// Take makes a change with a TTL on every source, or else on none.
func Take(ctx context.Context, client *tuning.Client, sources []string, change resiladmin.Change) (*Lease, error) {
	// With an ID of our own, a change can be undone even if its answer is lost.
	change.ID = "loadgen-" + rand.Text()
	l := &Lease{client, sources, change}
	err := errors.Join(fanout.Map(sources, func(source string) error {
		// An interrupt must not cut a change short, or it could arrive after its undoing.
		if _, err := client.Apply(context.WithoutCancel(ctx), source, change); err != nil {
			return fmt.Errorf("setting %s on %s: %w", Settings(change.Set), source, err)
		}
		return nil
	})...)
	if err != nil {
		return nil, errors.Join(err, l.End(ctx))
	}
	return l, nil
}

// End undoes the change, even if ctx has ended. What it replaced comes back,
// be that the configured value or an operator's override.
func (l *Lease) End(ctx context.Context) error {
	undo := resiladmin.Change{Caller: l.change.Caller, Dependency: l.change.Dependency, Undo: l.change.ID}
	return errors.Join(fanout.Map(l.sources, func(source string) error {
		_, err := l.client.Apply(context.WithoutCancel(ctx), source, undo)
		refusal, refused := errors.AsType[*resiladmin.Refusal](err)
		switch {
		case err == nil || refused && refusal.Reason == resiladmin.NothingToUndo:
			return nil
		case refused && refusal.Reason == resiladmin.Stale:
			return fmt.Errorf("someone else changed %s on %s meanwhile, and their change stands; see resiltop tune", l.change.Dependency, source)
		}
		return fmt.Errorf("could not take back %s on %s, which the service does by itself within %s: %w",
			Settings(l.change.Set), source, show.Age(timecalc.FromSeconds(l.change.TTLSeconds)), err)
	})...)
}

// Settings writes values as resiltop tune takes them.
func Settings(set map[string]string) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(set)) {
		words = append(words, name+"="+set[name])
	}
	return strings.Join(words, " ")
}
