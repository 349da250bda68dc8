// Command service is a whole guarded service to start from: policies from a
// file, a guarded HTTP client with a fallback, a database, the middleware,
// metrics and the admin endpoint. From this directory, with the demo shop as its
// dependency:
//
//	export RESILTOP_TOKEN=$(openssl rand -hex 16)
//	resiltop demo --serve --port 9101 &
//	go run . &
//	loadgen run --rate 100 --duration 1m --quiet http://127.0.0.1:8080/ &
//	resiltop 127.0.0.1:8080
//
// With --database and a PostgreSQL that has schema.sql, it also serves
// /stock/tea. docs/launch.md sizes that pool.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilhttp"
	"github.com/resiltop/resiltop/resil/resilyaml"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	dependency := flag.String("dependency", "http://127.0.0.1:9101/browse", "URL of the recommendations")
	database := flag.String("database", "", "URL of a PostgreSQL database that has schema.sql (default none)")
	flag.Parse()
	log.Fatal(run(*listen, *dependency, *database))
}

func run(listen, dependency, database string) error {
	reg := resil.NewRegistry("storefront")
	policies, err := resilyaml.Watch(reg, "policies.yaml")
	if err != nil {
		return err
	}
	defer policies.Close()
	guard, err := policies.Guard("recommendations")
	if err != nil {
		return err
	}
	server, err := reg.Server(resil.Limits{Timeout: 5 * time.Second})
	if err != nil {
		return err
	}
	admin, err := reg.AdminHandler(os.Getenv("RESILTOP_TOKEN"))
	if err != nil {
		return fmt.Errorf("RESILTOP_TOKEN: %w", err)
	}

	// In production, serve /metrics and /resil/ on a port that is not public.
	mux := http.NewServeMux()
	mux.Handle("/metrics", reg.Handler())
	mux.Handle("/resil/", admin)
	mux.Handle("/", resilhttp.Handler(server, homePage(guard, dependency)))
	if database != "" {
		db, err := openDatabase(policies, database)
		if err != nil {
			return err
		}
		defer db.Close()
		mux.Handle("GET /stock/{item}", resilhttp.Handler(server, stockPage(db)))
	}
	return (&http.Server{Addr: listen, Handler: mux, ReadHeaderTimeout: 5 * time.Second}).ListenAndServe()
}

func homePage(guard *resil.Guard, url string) http.HandlerFunc {
	client := &http.Client{Transport: resilhttp.Transport(guard, nil)}
	fetch := func(ctx context.Context) ([]byte, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("recommendations answered %s", resp.Status)
		}
		return io.ReadAll(resp.Body)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		// The request's context carries its deadline on to the dependency.
		picks, err := resil.DoOr(r.Context(), guard, fetch, resil.Default([]byte("bestsellers\n")))
		if err != nil {
			http.Error(w, "try again later", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(picks)
	}
}
