package resilsql_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilsql"
)

func ExampleOpenDB() {
	ctx, reg, url := context.Background(), resil.NewRegistry("orders"), "postgres://localhost/shop"

	postgres, err := reg.Guard("postgres", resil.Policy{
		Timeout:  2 * time.Second,
		Retry:    resil.Retry{Attempts: 2},
		Breaker:  resil.Breaker{FailureRate: 0.5},
		Bulkhead: resil.Bulkhead{Size: 10, Queue: 50},
	})
	if err != nil {
		log.Fatal(err)
	}
	connector, err := resilsql.Connector("pgx", url) // or any driver.Connector
	if err != nil {
		log.Fatal(err)
	}
	db := resilsql.OpenDB(postgres, connector)
	defer db.Close()

	price, err := resil.DoOr(ctx, postgres, func(ctx context.Context) (price int, err error) {
		err = db.QueryRowContext(ctx, "SELECT price FROM items WHERE name = $1", "tea").Scan(&price)
		return price, err
	}, resil.Default(0), resil.Idempotent())
	fmt.Println(price, err)
}
