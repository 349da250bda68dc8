package main

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/resiltop/resiltop/resil/resilsql"
	"github.com/resiltop/resiltop/resil/resilyaml"
)

// openDatabase gives an ordinary *sql.DB, whose pool is the bulkhead of the guard "postgres".
func openDatabase(policies *resilyaml.Watcher, url string) (*sql.DB, error) {
	guard, err := policies.Guard("postgres")
	if err != nil {
		return nil, err
	}
	connector, err := resilsql.Connector("pgx", url)
	if err != nil {
		return nil, fmt.Errorf("--database: %w", err)
	}
	return resilsql.OpenDB(guard, connector), nil
}

func stockPage(db *sql.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var units int
		err := db.QueryRowContext(r.Context(), "SELECT * FROM units_of($1)", r.PathValue("item")).Scan(&units)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			http.NotFound(w, r)
		case err != nil:
			log.Printf("reading the stock: %v", err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, units, "in stock")
		}
	}
}
