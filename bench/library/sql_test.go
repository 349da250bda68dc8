package library

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/resil/resilpgx"
	"github.com/resiltop/resiltop/resil/resilsql"
)

// withTimeout gives a plain query the time limit that the guard gives its own.
func withTimeout(call func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, policy.Timeout)
		defer cancel()
		return call(ctx)
	}
}

func BenchmarkSelect(b *testing.B) {
	url := testdb.Postgres(b).URL("bench")
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	b.Run("sql", func(b *testing.B) {
		on := func(db *sql.DB) func(context.Context) error {
			b.Cleanup(func() { db.Close() })
			return func(ctx context.Context) error { return db.QueryRowContext(ctx, "SELECT 1").Scan(new(int)) }
		}
		connector, err := resilsql.Connector("pgx", url)
		must(err)
		clients{plain: withTimeout(on(sql.OpenDB(connector))), resil: on(resilsql.OpenDB(guard(b, policy), connector))}.compare(b)
	})
	b.Run("pgxpool", func(b *testing.B) {
		on := func(pool *pgxpool.Pool, err error) func(context.Context) error {
			must(err)
			b.Cleanup(pool.Close)
			return func(ctx context.Context) error { return pool.QueryRow(ctx, "SELECT 1").Scan(new(int)) }
		}
		clients{plain: withTimeout(on(pgxpool.New(b.Context(), url))), resil: on(resilpgx.New(b.Context(), guard(b, policy), url))}.compare(b)
	})
}
