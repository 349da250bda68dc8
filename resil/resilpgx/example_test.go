package resilpgx_test

import (
	"context"
	"log"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilpgx"
)

func ExampleNew() {
	ctx, url := context.Background(), "postgres://localhost/shop"
	postgres, err := resil.NewRegistry("orders").Guard("postgres", resil.Policy{Bulkhead: resil.Bulkhead{Size: 10, Queue: 50}})
	if err != nil {
		log.Fatal(err)
	}

	pool, err := resilpgx.New(ctx, postgres, url) // a *pgxpool.Pool; NewWithConfig takes a *pgxpool.Config
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
}
