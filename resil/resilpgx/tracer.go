package resilpgx

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/sqlerror"
)

// tracer applies the guard through pgx's hooks, so that the pool stays a *pgxpool.Pool.
type tracer struct{ limit *limit }

type (
	connectingKey struct{}
	acquiringKey  struct{}
	statementKey  struct{}
)

// refused is how a hook makes pgx fail: it returns the error of a context that has ended.
type refused struct {
	context.Context
	err error
}

func (r refused) Err() error { return r.err }

func refuse(ctx context.Context, err error) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return refused{ctx, err}
}

type connecting struct {
	socket   *socket
	reserved bool
	cancel   context.CancelFunc
}

func (t *tracer) TraceConnectStart(ctx context.Context, _ pgx.TraceConnectStartData) context.Context {
	// A dial goes on after its caller has given up, so it needs a limit of its own.
	p, c := t.limit.guard.Policy(), new(connecting)
	ctx, c.cancel = context.WithTimeout(ctx, max(p.Timeout, p.Transport.Connect))
	c.reserved = t.limit.reserve(ctx)
	return context.WithValue(ctx, connectingKey{}, c)
}

func (t *tracer) TraceConnectEnd(ctx context.Context, data pgx.TraceConnectEndData) {
	dial := ctx.Value(connectingKey{}).(*connecting)
	dial.cancel()
	gone := sync.OnceFunc(func() { t.limit.open.Add(-1) })
	switch {
	case data.Err == nil:
		c := &connection{socket: dial.socket, gone: gone, abandoned: make(chan struct{})}
		data.Conn.PgConn().CustomData()[stateKey] = c
		t.limit.follow(data.Conn, c)
	case dial.reserved:
		gone()
	}
}

type acquiring struct {
	session  *resil.Session
	step     *resil.Step
	giveBack func() // its turn; nil if it got none
	got      atomic.Pointer[connection]
}

func (a *acquiring) abandon() {
	if c := a.got.Load(); c != nil {
		c.abandon()
	}
}

func (t *tracer) TraceAcquireStart(ctx context.Context, _ *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	a := new(acquiring)
	var err error
	if a.session, err = resil.Begin(ctx, t.limit.guard, a.abandon); err != nil {
		return refuse(context.WithValue(ctx, acquiringKey{}, a), err)
	}
	a.step = a.session.Step(ctx)
	if a.giveBack, err = t.limit.takeTurn(ctx); err != nil {
		return refuse(context.WithValue(ctx, acquiringKey{}, a), err)
	}
	a.session.StartWait()
	t.limit.awaitConnection(a.step.Context())
	return context.WithValue(a.step.Context(), acquiringKey{}, a)
}

func (t *tracer) TraceAcquireEnd(ctx context.Context, _ *pgxpool.Pool, data pgxpool.TraceAcquireEndData) {
	a := ctx.Value(acquiringKey{}).(*acquiring)
	if a.session == nil {
		return
	}
	if a.giveBack == nil {
		_ = a.step.End(resil.Blameless(data.Err))
		a.session.End()
		return
	}
	a.session.EndWait()
	err := data.Err
	if known, failure := sqlerror.Recognise(err); known && !failure {
		err = resil.Blameless(err) // Such as a wrong password, which is no answer to the query.
	}
	if _ = a.step.End(err); err != nil {
		a.session.End()
		a.giveBack()
		return
	}
	c := stateOf(data.Conn)
	a.got.Store(c)
	c.acquire(a.session, a.giveBack)
}

func (t *tracer) TraceRelease(_ *pgxpool.Pool, data pgxpool.TraceReleaseData) {
	stateOf(data.Conn).release()
}

func start(ctx context.Context, conn *pgx.Conn) context.Context {
	step := stateOf(conn).start(ctx)
	if step != nil {
		ctx = step.Context()
	}
	return context.WithValue(ctx, statementKey{}, step)
}

func finish(ctx context.Context, conn *pgx.Conn, err error) {
	step, _ := ctx.Value(statementKey{}).(*resil.Step)
	if step == nil {
		return
	}
	// What leaves the connection open, and is not the server's word, is about the statement.
	if known, _ := sqlerror.Recognise(err); !known && !conn.IsClosed() && !errors.Is(err, ctx.Err()) {
		err = resil.Ignore(err)
	}
	_ = step.End(err)
	stateOf(conn).finish(!conn.IsClosed() && conn.PgConn().TxStatus() != 'I')
}

func (t *tracer) TraceQueryStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return start(ctx, conn)
}

func (t *tracer) TraceQueryEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryEndData) {
	finish(ctx, conn, data.Err)
}

func (t *tracer) TraceBatchStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return start(ctx, conn)
}

func (t *tracer) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}

func (t *tracer) TraceBatchEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchEndData) {
	finish(ctx, conn, data.Err)
}

func (t *tracer) TraceCopyFromStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceCopyFromStartData) context.Context {
	return start(ctx, conn)
}

func (t *tracer) TraceCopyFromEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceCopyFromEndData) {
	finish(ctx, conn, data.Err)
}

func (t *tracer) TracePrepareStart(ctx context.Context, conn *pgx.Conn, _ pgx.TracePrepareStartData) context.Context {
	return start(ctx, conn)
}

func (t *tracer) TracePrepareEnd(ctx context.Context, conn *pgx.Conn, data pgx.TracePrepareEndData) {
	finish(ctx, conn, data.Err)
}
