package measure

// PoolKind names a pool of database connections. Other pools have none.
type PoolKind string

// The kinds of connection pool.
const (
	DatabaseSQL PoolKind = "database/sql"
	Pgxpool     PoolKind = "pgxpool"
	PgBouncer   PoolKind = "PgBouncer"
	HikariCP    PoolKind = "HikariCP"
	OtelPool    PoolKind = "OpenTelemetry pool"
)

// SizeSetting is what the pool's own documentation calls its size, or "" if that is not known.
func (k PoolKind) SizeSetting() string {
	switch k {
	case DatabaseSQL:
		return "MaxOpenConns"
	case Pgxpool:
		return "MaxConns"
	case PgBouncer:
		return "pool_size"
	case HikariCP:
		return "maximumPoolSize"
	}
	return ""
}

// Untimed reports a pool that does not export how long a connection is held.
// PgBouncer times transactions, but in session mode a client holds one for longer.
func (k PoolKind) Untimed() bool { return k == DatabaseSQL || k == Pgxpool || k == PgBouncer }

// Database is a server that takes connections: PostgreSQL, or a PgBouncer before it.
type Database struct {
	// Name is that of the service that exports it.
	Name string
	// Address is the host and port at which its exporter reaches it, if that is known.
	Address string `json:",omitzero"`
	Pooler  bool   `json:",omitzero"`
	// MaxConnections is its limit, of which Reserved are kept for administrators.
	MaxConnections, Reserved Value
	// Connections counts its clients' connections, those of the exporter included.
	Connections Value
	// Holds names the databases in it.
	Holds []string `json:",omitzero"`
}
