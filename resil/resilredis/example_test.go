package resilredis_test

import (
	"context"
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilkey"
	"github.com/resiltop/resiltop/resil/resilredis"
)

func ExampleNew() {
	ctx, reg, mux, checkout := context.Background(), resil.NewRegistry("orders"), http.NewServeMux(), http.NotFoundHandler()

	client := redis.NewClient(&redis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	defer client.Close()
	store, err := resilredis.New(ctx, client)
	if err != nil {
		log.Fatal(err)
	}
	keys, err := resilkey.New(reg, resilkey.Config{
		Store: store,
		User:  func(r *http.Request) string { return r.Header.Get("X-Account") }, // set by your authentication
	})
	if err != nil {
		log.Fatal(err)
	}
	defer keys.Close() // after the server has shut down

	mux.Handle("POST /checkout", keys.Wrap(checkout))
}

func ExampleNewClient() {
	cache, err := resil.NewRegistry("orders").Guard("cache", resil.Policy{Bulkhead: resil.Bulkhead{Size: 10, Queue: 50}})
	if err != nil {
		log.Fatal(err)
	}

	client, err := resilredis.NewClient(cache, &redis.Options{Addr: "localhost:6379"}) // a *redis.Client
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
}
