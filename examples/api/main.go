// Command api is a small shop for the scenarios in examples/scenarios to run
// against: HTTP with a login on port 9201, and gRPC on 9202.
package main

import (
	"log"
	"net"
	"net/http"
)

const httpAddress, grpcAddress = "127.0.0.1:9201", "127.0.0.1:9202"

func main() {
	stock, err := newStockServer()
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", grpcAddress)
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(stock.Serve(listener)) }()
	log.Printf("HTTP on %s, gRPC on %s", httpAddress, grpcAddress)
	log.Fatal(http.ListenAndServe(httpAddress, newShop()))
}
