package scrape

import (
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// PoolKind names a pool of database connections. Other pools have none.
type PoolKind = measure.PoolKind

// The kinds of connection pool.
const (
	DatabaseSQL = measure.DatabaseSQL
	Pgxpool     = measure.Pgxpool
	PgBouncer   = measure.PgBouncer
	HikariCP    = measure.HikariCP
	OtelPool    = measure.OtelPool
)

// Database is a server that takes connections: PostgreSQL, or a PgBouncer before it.
type Database struct {
	measure.Database
	// Source and Stale are as in an [Instance].
	Source string
	Stale  bool
}

func (t *tracker) databases(processes []*process) (all []Database) {
	for _, p := range processes {
		for _, d := range p.last.Databases {
			d.Name, d.Address, d.Holds = t.names.alias(d.Name), show.Text(d.Address), printable(d.Holds)
			all = append(all, Database{Database: d, Source: p.name, Stale: p.stale()})
		}
	}
	return all
}
