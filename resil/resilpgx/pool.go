// Package resilpgx puts a guard under a pgxpool.Pool. The guard's bulkhead is the
// connection pool.
package resilpgx

import (
	"context"
	"math"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/sqlerror"
)

// New is [pgxpool.New] with a guard; see [NewWithConfig].
func New(ctx context.Context, g *resil.Guard, connString string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	return NewWithConfig(ctx, g, config)
}

// NewWithConfig returns an ordinary pool, each use of which is a call of the
// guard. The call holds a slot from the moment a connection is acquired until it
// is released, so Bulkhead.Size takes the place of MaxConns, also when it is
// changed. MinConns and MinIdleConns are not used.
//
// Timeout limits each wait for the server, and cancels the statement there.
// Rows or a transaction that are left unused for Transport.Idle, or else for 20
// times Timeout, lose their connection. No statement is sent twice: to have one
// retried, run it inside [resil.Do] with the same guard, and declare it safe.
func NewWithConfig(ctx context.Context, g *resil.Guard, config *pgxpool.Config) (*pgxpool.Pool, error) {
	g.Classify(sqlerror.Classify)
	config = config.Copy()
	limit := &limit{guard: g, turns: make(chan struct{}, max(config.MaxConns, 1))}
	config.MaxConns, config.MinConns, config.MinIdleConns = math.MaxInt32, 0, 0

	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		s := &socket{Conn: conn}
		if c, ok := ctx.Value(connectingKey{}).(*connecting); ok {
			c.socket = s
		}
		return s, nil
	}
	var ours pgx.QueryTracer = &tracer{limit}
	if theirs := config.ConnConfig.Tracer; theirs != nil {
		ours = multitracer.New(theirs, ours)
	}
	config.ConnConfig.Tracer = ours

	pool, err := pgxpool.NewWithConfig(ctx, config)
	limit.pool = pool
	return pool, err
}
