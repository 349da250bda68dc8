package resil_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/resiltop/resiltop/resil"
)

func ExampleCluster() {
	reg := resil.NewRegistry("gateway")
	search, err := reg.Guard("search", resil.Policy{
		Retry:   resil.Retry{Attempts: 2, Backoff: time.Millisecond},
		Breaker: resil.Breaker{Consecutive: 5},
	})
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := resil.NewCluster(search, "search-1", "search-2")
	if err != nil {
		log.Fatal(err)
	}
	query := func(_ context.Context, member string) (string, error) {
		if member == "search-1" {
			return "", errors.New("connection refused")
		}
		return "hits from " + member, nil
	}

	ctx := context.Background()
	hits, err := resil.Failover(ctx, cluster, query, resil.Idempotent())
	fmt.Println(hits, err)
	fmt.Println(resil.Fork(ctx, cluster, 2, query, resil.Idempotent()))
	fmt.Println(resil.Broadcast(ctx, cluster, query))
	// Output:
	// hits from search-2 <nil>
	// hits from search-2 <nil>
	// map[search-2:hits from search-2] member search-1: connection refused
}

func ExampleLastGood() {
	pricing, err := resil.NewRegistry("gateway").Guard("pricing", resil.Policy{})
	if err != nil {
		log.Fatal(err)
	}
	prices, err := resil.NewLastGood[string, int](pricing, 10_000, 5*time.Minute) // keys kept, greatest age
	if err != nil {
		log.Fatal(err)
	}

	ctx := resil.WatchDegraded(context.Background())
	fetchPrice := func(context.Context) (int, error) { return 350, nil }
	price, err := prices.Do(ctx, "tea", fetchPrice, resil.Idempotent())
	fmt.Println(price, err)
	fmt.Println(prices.Do(ctx, "tea", func(context.Context) (int, error) { return 0, errors.New("connection refused") }))
	fmt.Println("stale:", resil.Degraded(ctx))
	// Output:
	// 350 <nil>
	// 350 <nil>
	// stale: [pricing]
}
