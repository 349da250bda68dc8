package resilhttp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

func newGuard() *resil.Guard {
	g, err := resil.NewRegistry("orders").Guard("risk", resil.Policy{Timeout: 30 * time.Second, Retry: resil.Retry{Attempts: 2}})
	if err != nil {
		log.Fatal(err)
	}
	return g
}

func ExampleTransport() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Println("asked")
		http.Error(w, "down", http.StatusServiceUnavailable)
	}))
	defer server.Close()
	ctx, risk, url := context.Background(), newGuard(), server.URL

	client := &http.Client{Transport: resilhttp.Transport(risk, nil)}

	body, err := resil.DoOr(ctx, risk, func(ctx context.Context) ([]byte, error) {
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
			return nil, fmt.Errorf("risk answered %s", resp.Status)
		}
		return io.ReadAll(resp.Body)
	}, resil.Default([]byte(`{"score": 500}`)))
	fmt.Println(string(body), err)
	// Output:
	// asked
	// asked
	// {"score": 500} <nil>
}

func ExampleWithOptions() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "data: 720") }))
	defer server.Close()
	ctx, client := context.Background(), &http.Client{Transport: resilhttp.Transport(newGuard(), nil)}

	ctx = resilhttp.WithOptions(ctx, resil.Stream())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	events, err := io.ReadAll(resp.Body)
	fmt.Println(string(events), err)
	// Output: data: 720 <nil>
}

func ExampleHandler() {
	reg, mux, api := resil.NewRegistry("risk"), http.NewServeMux(), http.NotFoundHandler()

	server, err := reg.Server(resil.Limits{Timeout: 5 * time.Second, Rate: 2000})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/api/", resilhttp.Handler(server, api))

	expired, answer := httptest.NewRequest(http.MethodGet, "/api/score", nil), httptest.NewRecorder()
	expired.Header.Set("X-Request-Deadline", "0")
	mux.ServeHTTP(answer, expired)
	fmt.Print(answer.Code, " ", answer.Body)
	// Output: 504 the request's deadline had passed when it arrived
}

func ExamplePerHost() {
	server, reg := httptest.NewServer(http.NotFoundHandler()), resil.NewRegistry("notifier")
	defer server.Close()

	transport, err := resilhttp.PerHost(reg, resilhttp.Hosts{
		Name:   "webhooks",
		Policy: resil.Policy{Timeout: 5 * time.Second, Breaker: resil.Breaker{Consecutive: 5}},
	})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: transport}

	defer client.CloseIdleConnections()
	if resp, err := client.Get(server.URL); err == nil {
		resp.Body.Close()
		fmt.Println(resp.Status, len(reg.Guards()))
	}
	// Output: 404 Not Found 2
}
