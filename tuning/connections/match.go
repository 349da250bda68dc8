package connections

import (
	"net"
	"slices"
	"strings"
	"unicode"

	"github.com/resiltop/resiltop/scrape"
)

// Metrics seldom say which server a pool connects to, so most are matched by name.

// databaseWords mark a guard as a database's. Neither they nor plainWords say which database.
var (
	databaseWords = []string{"db", "database", "sql", "pg", "postgres", "postgresql", "pgbouncer", "mysql", "mariadb"}
	plainWords    = []string{"main", "primary", "default", "unnamed", "pool", "hikaripool"}
)

func words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
}

func (p *Pool) isNamed(name string) bool {
	return name != "" && (name == p.Target || name == p.Dependency)
}

// IsOfADatabase reports a connection pool, or a guard with a name such as "orders-db". The guard
// of a service "orders" must not count toward a database of that name.
func (p *Pool) IsOfADatabase() bool {
	return p.Kind != "" || slices.ContainsFunc(words(p.Target), func(word string) bool { return slices.Contains(databaseWords, word) })
}

// databaseName is "orders" for "orders-db" or "host:5432/orders", and "" for "db".
func databaseName(name string) string {
	name = name[strings.LastIndexByte(name, '/')+1:]
	isPlain := func(word string) bool {
		return slices.Contains(plainWords, word) || slices.Contains(databaseWords, word) && word != "mysql" && word != "mariadb"
	}
	return strings.Join(slices.DeleteFunc(words(name), isPlain), " ")
}

// servers are the databases whose exporters were read.
type servers struct {
	poolers, postgres []*scrape.Database
	// services are the callers that take requests, and not connections to a database.
	services map[string]bool
	// addresses are those that pools connect to.
	addresses map[string]bool
	// names are those that connection pools have for their databases.
	names map[string]bool
}

func serversOf(snapshot *scrape.Snapshot, pools Pools) *servers {
	s := &servers{services: map[string]bool{}, addresses: map[string]bool{}, names: map[string]bool{}}
	for i := range snapshot.Databases {
		switch d := &snapshot.Databases[i]; {
		case d.Stale:
		case d.Pooler:
			s.poolers = append(s.poolers, d)
		default:
			s.postgres = append(s.postgres, d)
		}
	}
	for _, server := range snapshot.Servers {
		s.services[server.Caller] = true
	}
	for _, p := range pools {
		s.addresses[p.Server] = true
		if p.Kind == scrape.PgBouncer {
			continue
		}
		s.services[p.Caller] = true
		if name := databaseName(p.Target); name != "" && p.IsOfADatabase() {
			s.names[name] = true
		}
	}
	return s
}

// find returns one PostgreSQL, or the PgBouncers that share the pool's
// connections. It returns none if several servers fit equally well.
func (s *servers) find(p *Pool) []*scrape.Database {
	found := where(s.postgres, func(d *scrape.Database) bool { return p.Server != "" && p.Server == d.Address })
	if found == nil && p.Kind != scrape.PgBouncer {
		if poolers := s.byName(p, s.poolers); poolers != nil {
			return poolers
		}
	}
	if found == nil {
		found = s.byName(p, where(s.postgres, func(d *scrape.Database) bool { return !s.isElsewhere(p, d) }))
	}
	if len(found) > 1 {
		return nil
	}
	return found
}

func (s *servers) byName(p *Pool, among []*scrape.Database) []*scrape.Database {
	if named := where(among, func(d *scrape.Database) bool { return d.Name == p.Target }); named != nil && (p.IsOfADatabase() || !s.services[p.Target]) {
		return named
	}
	if !p.IsOfADatabase() {
		return nil
	}
	wanted := databaseName(p.Target)
	holding := where(among, func(d *scrape.Database) bool {
		return slices.ContainsFunc(d.Holds, func(name string) bool { return databaseName(name) == wanted })
	})
	// A name may match no database, as users name pools freely and PgBouncer renames databases.
	// The pool still fits if the fleet has only that one name, or if it is PgBouncer's.
	onlyName := len(s.names) == 1 && !strings.Contains(wanted, "mysql") && !strings.Contains(wanted, "mariadb")
	if wanted == "" || holding == nil && (onlyName || p.Kind == scrape.PgBouncer) {
		return among
	}
	return holding
}

// isElsewhere reports a pool that connects to another server. Host names alone cannot show that,
// as an exporter mostly says localhost: it takes another port, or another pool with that exact address.
func (s *servers) isElsewhere(p *Pool, d *scrape.Database) bool {
	_, poolPort, _ := net.SplitHostPort(p.Server)
	_, serverPort, _ := net.SplitHostPort(d.Address)
	return poolPort != "" && serverPort != "" && (poolPort != serverPort || s.addresses[d.Address])
}

func where(all []*scrape.Database, keep func(*scrape.Database) bool) (kept []*scrape.Database) {
	for _, d := range all {
		if keep(d) {
			kept = append(kept, d)
		}
	}
	return kept
}
