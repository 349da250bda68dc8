package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resiltop/resiltop/load/check"
	"github.com/resiltop/resiltop/load/internal/wire"
)

// Limits on a [Login].
const (
	MinLoginPeriod = 100 * time.Millisecond
	maxAccounts    = 100_000 // for each shard
	// loginsAtOnce keeps the logins from being a load test of their own.
	loginsAtOnce = 16
)

// Login is the steps that run before the load, and are not counted in it. What
// they save, and their cookies, go to every request.
//
// If a step uses the data, they run for each row, and each request or flow of
// the load takes a row with its login. A later run with the same Login goes on
// with the logins of the one before.
type Login struct {
	Steps []Request
	// Every repeats them during the run.
	Every time.Duration
	// OnBegin is told how many logins must succeed before the load begins.
	OnBegin func(logins int)

	accounts []*account
	sequence atomic.Int64
}

// account is one row's login.
type account struct {
	row     int
	session atomic.Pointer[session]
	// renewAt is the zero time before the first login.
	renewAt time.Time
}

// session is what one login gave. It never changes, so requests share it.
type session struct {
	memory
	account *account
}

// replace lets a request outside any flow renew a value that the login saved.
func (a *account) replace(slot int, value check.Value) {
	for {
		old := a.session.Load()
		if old.values[slot].Text == "" || old.values[slot] == value {
			return
		}
		next := *old
		next.values = slices.Clone(old.values)
		if next.values[slot] = value.Clone(); a.session.CompareAndSwap(old, &next) {
			return
		}
	}
}

func (c *compiler) compileLogin() (err error) {
	login := c.plan.Login
	if login == nil {
		return nil
	}
	if len(login.Steps) == 0 || login.Every != 0 && login.Every < MinLoginPeriod {
		return fmt.Errorf("setup needs a step, and can be repeated at most every %s", MinLoginPeriod)
	}
	if c.login, err = c.compileSteps(login.Steps, true); err == nil && c.plan.accounts(c.login) > maxAccounts {
		return fmt.Errorf("setup would run for more than %d rows, which is the limit; use fewer rows, or more shards", maxAccounts)
	}
	return err
}

// accounts is how many logins this shard makes.
func (p *Plan) accounts(login *compiled) int {
	if login.takes&dataValue == 0 {
		return 1
	}
	return int(p.Shard.share(int64(len(p.Data.Rows))))
}

// loginRunner runs a plan's Login, if it has one, apart from the load.
type loginRunner struct {
	plan    *Plan
	origins []*origin
	secrets *secrets
	types   *typeFinder
	slots   int // for saved values
	first   *compiled
}

// logIn makes the logins that are missing or have run out. If a missing one
// fails, it stops them all.
func (l *loginRunner) logIn(ctx context.Context) ([]*account, error) {
	login := l.plan.Login
	if login == nil {
		return nil, nil
	}
	n := l.plan.accounts(l.first)
	if len(login.accounts) != n {
		login.accounts = make([]*account, n)
		for i := range n {
			login.accounts[i] = &account{row: int(l.plan.Shard.nth(int64(i)))}
		}
		if login.OnBegin != nil {
			login.OnBegin(n)
		}
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(loginsAtOnce)
	for i, a := range login.accounts {
		// The first renewals come early, so that they are spread over the period.
		lasts := time.Duration(float64(login.Every) * float64(i+1) / float64(n))
		switch {
		case running.Err() != nil:
		case a.session.Load() == nil:
			group.Go(func() error { return l.renew(running, a, lasts) })
		case login.Every > 0 && time.Now().After(a.renewAt):
			group.Go(func() error {
				// The run before may have overloaded the server. This one tries again, and reports it.
				_ = l.renew(running, a, lasts)
				return nil
			})
		}
	}
	err := group.Wait()
	if ctx.Err() != nil {
		return nil, errors.New("interrupted during setup; no load was sent")
	}
	return login.accounts, err
}

// renew runs the steps for one account. If they fail, its session stays as it is.
func (l *loginRunner) renew(ctx context.Context, a *account, lasts time.Duration) error {
	began := time.Now()
	j := job{row: a.row, flow: newFlow(l.slots), sequence: 1 + l.plan.Shard.nth(l.plan.Login.sequence.Add(1)-1)}
	for r := l.first; r != nil; r = r.step.next {
		j = j.following(r)
		if err := l.types.prepare(ctx, &j); err != nil {
			return err
		}
		if o := l.send(ctx, &j); o.isFailure() {
			return l.loginError(&j, &o, a)
		}
		if think := r.step.think; r.step.next != nil && !sleep(ctx, (think.Least+think.Most)/2) {
			return ctx.Err()
		}
	}
	a.session.Store(&session{j.flow.memory, a})
	a.renewAt = began.Add(lasts)
	return nil
}

// send uses a connection of its own, and counts nothing.
func (l *loginRunner) send(ctx context.Context, j *job) outcome {
	f := &flight{job: *j, Call: wire.Call{Deadline: l.plan.Timeout}}
	if f.render(0) {
		l.origins[j.request.origin].exchange(ctx, &f.Call)
	}
	f.conclude(ctx)
	*j = f.job
	return f.outcome
}

func (l *loginRunner) loginError(j *job, o *outcome, a *account) error {
	where := "setup failed at " + j.request.label
	if l.first.takes&dataValue != 0 {
		where += ", for " + l.plan.Data.Rows[a.row].Where
	}
	switch {
	case o.failed != nil:
		failure := o.failed.example
		if o.failed.name != "" {
			where += ": " + o.failed.name
		}
		if old := a.session.Load(); old != nil {
			failure.secrets.Own = old.appendSecrets(failure.secrets.Own)
		}
		failure.quote.Before = where + ": " + failure.quote.Before
		return failure
	case o.Detail != nil:
		return fmt.Errorf("%s: no answer (%s): %s", where, o.Failure, l.secrets.failureMessage(j, o))
	}
	return fmt.Errorf("%s: no answer (%s%s)", where, o.Failure, o.Obstacle)
}

// keepLoggedIn repeats the logins until stop is called, and tells count of each.
func (l *loginRunner) keepLoggedIn(ctx context.Context, count func(late bool, err error)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	if login := l.plan.Login; login != nil && login.Every > 0 {
		shares := make([][]*account, min(loginsAtOnce, len(login.accounts)))
		for i, a := range login.accounts {
			shares[i%len(shares)] = append(shares[i%len(shares)], a)
		}
		for _, share := range shares {
			workers.Go(func() { l.renewInTurn(ctx, share, count) })
		}
	}
	return func() {
		cancel()
		workers.Wait()
	}
}

func (l *loginRunner) renewInTurn(ctx context.Context, queue []*account, count func(late bool, err error)) {
	every := l.plan.Login.Every
	soonestFirst := func(a, b *account) int { return a.renewAt.Compare(b.renewAt) }
	slices.SortFunc(queue, soonestFirst)
	for a := queue[0]; sleep(ctx, time.Until(a.renewAt)); a = queue[0] {
		isLate := time.Since(a.renewAt) > max(every/4, time.Second)
		err := l.renew(ctx, a, every)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			// Soon enough that the old token may still be good.
			a.renewAt = time.Now().Add(min(every/4, 5*time.Second))
		}
		count(isLate, err)
		i, _ := slices.BinarySearchFunc(queue[1:], a, soonestFirst)
		queue = slices.Insert(queue[1:], i, a)
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Renewals counts the logins that were repeated during a run.
type Renewals struct {
	Count  int64 `json:"count"`
	Failed int64 `json:"failed"`
	// Late counts those that began well after their time, because others were slow.
	Late int64 `json:"late"`
	// Example says why the first one failed.
	Example string `json:"example,omitempty"`
}

func (r *Renewals) count(late, failed bool) {
	r.Count++
	if late {
		r.Late++
	}
	if failed {
		r.Failed++
	}
}

func (r *Renewals) merge(other Renewals) {
	r.Count, r.Failed, r.Late = r.Count+other.Count, r.Failed+other.Failed, r.Late+other.Late
	if r.Example == "" {
		r.Example = other.Example
	}
}
